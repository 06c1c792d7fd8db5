#pragma once

#include "io/lazy_array.h"

// Files that are put together from parts, without copying them.
namespace lockstep {

using SharedFile = std::shared_ptr<const RandomFile>;

/// It must not outlive the bytes.
class BorrowedBytes : public RandomFile {
 public:
  explicit BorrowedBytes(std::string_view bytes) : bytes_(bytes) {}
  uint64_t size() const override { return bytes_.size(); }

 private:
  void read_range(uint64_t offset, char* target, size_t size) const override {
    bytes_.copy(target, size, offset);
  }

  std::string_view bytes_;
};

SharedFile file_of_bytes(std::string bytes);
/// The range must be within the file.
SharedFile part_of_file(SharedFile file, uint64_t offset, uint64_t size);

/// Its parts, end to end. When it is read in order, it holds one lazy array at a time.
class JoinedFile : public RandomFile {
 public:
  void add(SharedFile part);
  void add(std::string bytes) { add(file_of_bytes(std::move(bytes))); }
  void add(const LazyArray& array);

  uint64_t size() const override { return ends_.empty() ? 0 : ends_.back(); }

 private:
  void read_range(uint64_t offset, char* target, size_t size) const override;

  std::vector<SharedFile> parts_;
  std::vector<uint64_t> ends_;
};

}  // namespace lockstep
