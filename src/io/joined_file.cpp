#include "io/joined_file.h"

#include <mutex>

#include "core/fail.h"

namespace lockstep {
namespace {

class OwnedBytes : public RandomFile {
 public:
  explicit OwnedBytes(std::string bytes) : bytes_(std::move(bytes)) {}
  uint64_t size() const override { return bytes_.size(); }

 private:
  void read_range(uint64_t offset, char* target, size_t size) const override {
    bytes_.copy(target, size, offset);
  }

  std::string bytes_;
};

class FilePart : public RandomFile {
 public:
  FilePart(SharedFile file, uint64_t offset, uint64_t size)
      : file_(std::move(file)), offset_(offset), size_(size) {}

  uint64_t size() const override { return size_; }
  size_t best_read_size() const override { return file_->best_read_size(); }
  std::shared_ptr<const char> view(uint64_t offset, size_t size) const override {
    return file_->view(offset_ + offset, size);
  }
  bool maps_views() const override { return file_->maps_views(); }

 private:
  void read_range(uint64_t offset, char* target, size_t size) const override {
    file_->read_at(offset_ + offset, target, size);
  }

  SharedFile file_;
  uint64_t offset_;
  uint64_t size_;
};

/// Holds the array from the first read until one reaches its end.
class ArrayBytes : public RandomFile {
 public:
  explicit ArrayBytes(LazyArray array) : array_(std::move(array)), size_(array_.byte_size()) {}
  uint64_t size() const override { return size_; }

 private:
  void read_range(uint64_t offset, char* target, size_t size) const override {
    const std::scoped_lock lock(mutex_);
    if (!loaded_.defined()) loaded_ = array_.load();
    require(loaded_.byte_size() == size_, "an array has {} bytes, not {}", loaded_.byte_size(),
            size_);
    std::memcpy(target, loaded_.bytes() + offset, size);
    if (offset + size == size_) loaded_ = {};
  }

  LazyArray array_;
  uint64_t size_;
  mutable std::mutex mutex_;
  mutable Array loaded_;
};

}  // namespace

SharedFile file_of_bytes(std::string bytes) {
  return std::make_shared<OwnedBytes>(std::move(bytes));
}

SharedFile part_of_file(SharedFile file, uint64_t offset, uint64_t size) {
  return std::make_shared<FilePart>(std::move(file), offset, size);
}

void JoinedFile::add(SharedFile part) {
  ends_.push_back(size() + part->size());
  parts_.push_back(std::move(part));
}

void JoinedFile::add(const LazyArray& array) { add(std::make_shared<ArrayBytes>(array)); }

void JoinedFile::read_range(uint64_t offset, char* target, size_t size) const {
  for (size_t i = std::ranges::upper_bound(ends_, offset) - ends_.begin(); size > 0; ++i) {
    const size_t count = std::min<uint64_t>(size, ends_[i] - offset);
    parts_[i]->read_at(offset - (ends_[i] - parts_[i]->size()), target, count);
    offset += count;
    target += count;
    size -= count;
  }
}

}  // namespace lockstep
