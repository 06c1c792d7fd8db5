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
  uint64_t size() const override { return written_ + pending_.size(); }

 private:
  void read_range(uint64_t offset, char* target, size_t size) const override;
  void write_pending();

  int descriptor_ = -1;
  uint64_t written_ = 0;
  std::string pending_;
};

}  // namespace lockstep
