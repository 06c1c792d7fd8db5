#pragma once

#include "io/file.h"

namespace lockstep {

/// Bytes that are written once and then read. Beyond a megabyte they go to a file without a name in
/// $TMPDIR, or else in /var/tmp, since /tmp is often memory.
class ScratchFile : public RandomFile {
 public:
  ScratchFile() = default;
  ~ScratchFile() override;
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  void append(const void* bytes, size_t size);
  /// Appends all that is left of the stream, and then lets a view of the whole be mapped.
  void append_rest(ByteStream& stream);
  uint64_t size() const override { return written_ + pending_.size(); }
  std::shared_ptr<const char> view(uint64_t offset, size_t size) const override;
  bool maps_views() const override { return pending_.empty(); }

 private:
  void read_range(uint64_t offset, char* target, size_t size) const override;
  void write_pending();

  int descriptor_ = -1;
  uint64_t written_ = 0;
  std::string pending_;
};

/// The file itself if it is local. Else a scratch copy, which is fetched once and in order.
std::shared_ptr<const RandomFile> local_copy(std::shared_ptr<const RandomFile> file);

}  // namespace lockstep
