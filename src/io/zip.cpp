#include "io/zip.h"

#include <zip.h>

#include "core/fail.h"
#include "io/limits.h"
#include "io/scratch_file.h"

namespace lockstep {

/// Shows libzip a file of ours. No exception may pass through libzip, so a failed read is kept.
class ZipReader::Source {
 public:
  explicit Source(std::shared_ptr<const RandomFile> file) : file_(std::move(file)) {}

  static zip_int64_t answer(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    auto& source = *static_cast<Source*>(self);
    try {
      return source.perform(data, size, command);
    } catch (...) {
      source.failure_ = std::current_exception();
      source.stream_.reset();
      return -1;
    }
  }

  uint64_t size() const { return file_->size(); }
  const SharedFile& file() const { return file_; }
  uint64_t position() const { return position_; }
  void throw_failure() {
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  zip_int64_t perform(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_TELL: return position_;
      case ZIP_SOURCE_ERROR: return zip_error_to_data(&error_, data, length);
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = size();
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t offset =
            zip_source_seek_compute_offset(position_, size(), data, length, nullptr);
        if (offset < 0) return -1;
        position_ = offset;
        return 0;
      }
      case ZIP_SOURCE_READ: return read(data, length);
      default: return 0;
    }
  }

  size_t read(void* data, size_t length) {
    // To skip a header or two, reading on is cheaper than starting again.
    constexpr uint64_t kLongestSkip = 4096;
    const uint64_t reached = stream_ ? size() - stream_->most_remaining() : UINT64_MAX;
    if (reached <= position_ && position_ - reached <= kLongestSkip) {
      stream_->read_text(position_ - reached);
    } else {
      stream_ = stream_of(file_, position_);
    }
    const size_t count = stream_->read_up_to(data, length);
    position_ += count;
    return count;
  }

  std::shared_ptr<const RandomFile> file_;
  std::unique_ptr<ByteStream> stream_;
  uint64_t position_ = 0;
  zip_error_t error_{.zip_err = ZIP_ER_READ, .sys_err = EIO, .str = nullptr};
  std::exception_ptr failure_;
};

namespace {

constexpr zip_int64_t kMostZipEntries = 10000;

class ZipEntryStream : public ByteStream {
 public:
  ZipEntryStream(ZipReader::Source& source, zip_file_t* file, uint64_t size)
      : source_(source), file_(file, zip_fclose), remaining_(size) {}
  uint64_t most_remaining() const override { return remaining_; }

 private:
  size_t read_some(void* target, size_t size) override {
    const zip_int64_t count =
        zip_fread(file_.get(), target, std::min<uint64_t>({size, remaining_, INT32_MAX}));
    remaining_ -= std::max<zip_int64_t>(count, 0);
    // libzip compares the checksum only when a read finds the end.
    char beyond = 0;
    if (count < 0 || (remaining_ == 0 && zip_fread(file_.get(), &beyond, 1) != 0)) {
      source_.throw_failure();
      fail("it is damaged: {}", zip_file_strerror(file_.get()));
    }
    return count;
  }

  ZipReader::Source& source_;
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
  uint64_t remaining_;
};

std::vector<std::string> check_entries(zip* archive, uint64_t file_size) {
  const zip_int64_t count = zip_get_num_entries(archive, 0);
  require(count <= kMostZipEntries, "its zip archive has {} entries; the limit is {}", count,
          kMostZipEntries);
  std::vector<std::string> names;
  uint64_t stored = 0;
  uint64_t expanded = 0;
  for (zip_int64_t i = 0; i < count; ++i) {
    zip_stat_t entry;
    require(zip_stat_index(archive, i, 0, &entry) == 0, "its zip archive is damaged");
    const bool deflated = entry.comp_method == ZIP_CM_DEFLATE;
    require(deflated || entry.comp_method == ZIP_CM_STORE,
            "{} is compressed by zip method {}; only deflate can be read", entry.name,
            entry.comp_method);
    require(entry.comp_size <= file_size - stored &&
                entry.size <= entry.comp_size * (deflated ? kMostInflation : 1),
            "it is damaged: {} claims {} bytes in a file of {}", entry.name, entry.size, file_size);
    stored += entry.comp_size;
    expanded += entry.size;
    names.emplace_back(entry.name);
  }
  require(expanded <= most_expanded(file_size),
          "its {} bytes would expand to {}; the limit is {}. Save it without compression",
          file_size, expanded, most_expanded(file_size));
  std::vector<std::string> sorted = names;
  std::sort(sorted.begin(), sorted.end());
  const auto repeated = std::adjacent_find(sorted.begin(), sorted.end());
  if (repeated != sorted.end()) fail("its zip archive holds {} twice", *repeated);
  return names;
}

}  // namespace

bool looks_like_zip(std::string_view prefix) {
  return prefix.starts_with("PK\x03\x04") || prefix.starts_with("PK\x05\x06");
}

ZipReader::ZipReader(std::shared_ptr<const RandomFile> file)
    : source_(std::make_unique<Source>(std::move(file))), archive_(nullptr, zip_discard) {
  zip_source_t* const source = zip_source_function_create(Source::answer, source_.get(), nullptr);
  archive_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
  if (archive_ == nullptr) zip_source_free(source);
  source_->throw_failure();
  require(archive_ != nullptr, "its zip archive is cut short or damaged ({} bytes)", file_size());
  names_ = check_entries(archive_.get(), file_size());
}

ZipReader::~ZipReader() = default;

uint64_t ZipReader::file_size() const { return source_->size(); }

std::unique_ptr<ByteStream> ZipReader::open(const std::string& name) const {
  const auto index = std::find(names_.begin(), names_.end(), name) - names_.begin();
  zip_stat_t status;
  if (zip_stat_index(archive_.get(), index, 0, &status) != 0)
    fail("it has no {}; it holds: {}", name, join(names_));
  zip_file_t* const file = zip_fopen_index(archive_.get(), index, 0);
  if (file == nullptr) {
    source_->throw_failure();
    fail("{} cannot be opened: {}", name, zip_strerror(archive_.get()));
  }
  return std::make_unique<ZipEntryStream>(*source_, file, status.size);
}

std::string ZipReader::read(const std::string& name) const {
  const auto stream = open(name);
  return with_context(name, [&] { return stream->read_text(stream->most_remaining()); });
}

SharedFile ZipReader::open_whole(const std::string& name) const {
  const auto stream = open(name);
  return with_context(name, [&]() -> SharedFile {
    zip_stat_t status;
    require(zip_stat(archive_.get(), name.c_str(), 0, &status) == 0, "it is damaged");
    if (status.comp_method != ZIP_CM_STORE || !source_->file()->maps_views()) {
      const auto copy = std::make_shared<ScratchFile>();
      copy->append_rest(*stream);
      return copy;
    }
    // libzip does not tell where an entry lies, but checking it leaves the source at its end.
    std::string piece(size_t{1} << 18, '\0');
    while (stream->read_up_to(piece.data(), piece.size()) > 0) continue;
    require(stream->most_remaining() == 0 && source_->position() >= status.size, "it is cut short");
    return part_of_file(source_->file(), source_->position() - status.size, status.size);
  });
}

}  // namespace lockstep
