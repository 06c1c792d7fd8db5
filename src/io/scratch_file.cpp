#include "io/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <system_error>

#include "core/fail.h"
#include "io/storage.h"

namespace lockstep {
namespace {

std::string scratch_folder() {
  const char* const chosen = std::getenv("TMPDIR");
  if (chosen != nullptr && *chosen != 0) return chosen;
  return ::access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

void expect_scratch_success(bool succeeded) {
  if (succeeded || errno == EINTR) return;
  const std::string cause = std::generic_category().message(errno);
  fail("a temporary file in {} failed: {}. Set TMPDIR to a folder with room", scratch_folder(),
       cause);
}

}  // namespace

ScratchFile::~ScratchFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void ScratchFile::append(const void* bytes, size_t size) {
  constexpr size_t kMostPending = 1 << 20;
  if (pending_.size() + size > kMostPending) write_pending();
  pending_.append(static_cast<const char*>(bytes), size);
}

void ScratchFile::append_rest(ByteStream& stream) {
  std::string piece(size_t{1} << 18, '\0');
  while (const size_t count = stream.read_up_to(piece.data(), piece.size()))
    append(piece.data(), count);
  if (written_ > 0) write_pending();
}

std::shared_ptr<const char> ScratchFile::view(uint64_t offset, size_t size) const {
  auto mapped = offset + size <= written_ ? map_range(descriptor_, offset, size) : nullptr;
  return mapped ? mapped : RandomFile::view(offset, size);
}

std::shared_ptr<const RandomFile> local_copy(std::shared_ptr<const RandomFile> file) {
  if (file->maps_views()) return file;
  const auto copy = std::make_shared<ScratchFile>();
  copy->append_rest(*stream_of(std::move(file)));
  return copy;
}

void ScratchFile::write_pending() {
  while (descriptor_ < 0) {
    std::string name = scratch_folder() + "/lockstep-XXXXXX";
    descriptor_ = ::mkostemp(name.data(), O_CLOEXEC);
    expect_scratch_success(descriptor_ >= 0);
    if (descriptor_ >= 0) ::unlink(name.c_str());
  }
  for (std::string_view rest = pending_; !rest.empty();) {
    const ssize_t count = ::write(descriptor_, rest.data(), rest.size());
    expect_scratch_success(count >= 0);
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
  written_ += pending_.size();
  pending_.clear();
}

void ScratchFile::read_range(uint64_t offset, char* target, size_t size) const {
  size_t done = 0;
  while (done < size && offset + done < written_) {
    const ssize_t count = ::pread(descriptor_, target + done, size - done, offset + done);
    expect_scratch_success(count > 0);
    done += std::max<ssize_t>(count, 0);
  }
  if (done < size) pending_.copy(target + done, size - done, offset + done - written_);
}

}  // namespace lockstep
