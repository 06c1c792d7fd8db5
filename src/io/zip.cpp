#include "io/zip.h"

#include <zip.h>

#include "core/fail.h"

namespace lockstep {
namespace {

class ZipEntryStream : public ByteStream {
 public:
  ZipEntryStream(zip_file_t* file, uint64_t size) : file_(file, zip_fclose), remaining_(size) {}
  uint64_t most_remaining() const override { return remaining_; }

 private:
  size_t read_some(void* target, size_t size) override {
    const zip_int64_t count = zip_fread(file_.get(), target, std::min<uint64_t>(size, remaining_));
    remaining_ -= std::max<zip_int64_t>(count, 0);
    // libzip compares the checksum only when a read finds the end.
    char beyond = 0;
    if (count < 0 || (remaining_ == 0 && zip_fread(file_.get(), &beyond, 1) != 0)) {
      fail("it is damaged: {}", zip_file_strerror(file_.get()));
    }
    return count;
  }

  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
  uint64_t remaining_;
};

}  // namespace

bool looks_like_zip(std::string_view prefix) {
  return prefix.starts_with("PK\x03\x04") || prefix.starts_with("PK\x05\x06");
}

ZipReader::ZipReader(const std::string& path)
    : file_size_(open_file(path)->most_remaining()), archive_(nullptr, zip_discard) {
  require(looks_like_zip(read_prefix(path, 4)), "it is not a zip archive");
  int code = 0;
  archive_.reset(zip_open(path.c_str(), ZIP_RDONLY, &code));
  require(archive_ != nullptr, "its zip archive is cut short or damaged ({} bytes)", file_size_);
}

std::vector<std::string> ZipReader::names() const {
  std::vector<std::string> found;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    if (const char* name = zip_get_name(archive_.get(), i, 0)) found.emplace_back(name);
  }
  return found;
}

std::unique_ptr<ByteStream> ZipReader::open(const std::string& name) const {
  zip_stat_t status;
  if (zip_stat(archive_.get(), name.c_str(), 0, &status) != 0)
    fail("it has no {}; it holds: {}", name, join(names()));
  const uint64_t most = file_size_ * (status.comp_method == ZIP_CM_STORE ? 1 : kMostInflation);
  require(status.size <= most, "it is damaged: {} claims {} bytes in a file of {}", name,
          status.size, file_size_);
  zip_file_t* const file = zip_fopen(archive_.get(), name.c_str(), 0);
  if (file == nullptr) fail("{} cannot be opened: {}", name, zip_strerror(archive_.get()));
  return std::make_unique<ZipEntryStream>(file, status.size);
}

std::string ZipReader::read(const std::string& name) const {
  const auto stream = open(name);
  return with_context(name, [&] { return stream->read_text(stream->most_remaining()); });
}

std::string make_zip(const std::vector<std::pair<std::string, std::string>>& entries) {
  const std::unique_ptr<zip_source_t, decltype(&zip_source_free)> memory(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  std::unique_ptr<zip, void (*)(zip*)> archive(
      zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  require(archive != nullptr, "a zip archive could not be started");
  zip_source_keep(memory.get());
  const auto expect = [&](bool succeeded) {
    if (!succeeded) fail("a zip archive could not be made: {}", zip_strerror(archive.get()));
  };
  for (const auto& [name, contents] : entries) {
    zip_source_t* const source =
        zip_source_buffer(archive.get(), contents.data(), contents.size(), 0);
    const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    constexpr zip_uint16_t kFirstDayOf1980 = 0x21;
    expect(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
           zip_file_set_dostime(archive.get(), index, 0, kFirstDayOf1980, 0) == 0);
  }
  expect(zip_close(archive.get()) == 0);
  std::ignore = archive.release();

  zip_stat_t status;
  zip_stat_init(&status);
  require(zip_source_stat(memory.get(), &status) == 0 && zip_source_open(memory.get()) == 0,
          "a zip archive could not be finished");
  std::string bytes(status.size, '\0');
  const zip_int64_t count = zip_source_read(memory.get(), bytes.data(), bytes.size());
  zip_source_close(memory.get());
  require(count == std::ssize(bytes), "a zip archive could not be finished");
  return bytes;
}

}  // namespace lockstep
