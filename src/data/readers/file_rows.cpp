#include "data/readers/file_rows.h"

namespace lockstep {

FileRows::FileRows(std::shared_ptr<const RandomFile> file, uint64_t offset, size_t row_bytes,
                   bool is_local)
    : file_(std::move(file)),
      offset_(offset),
      row_bytes_(row_bytes),
      view_bytes_(is_local ? 1 << 20 : 32 << 20) {}

void FileRows::read(int64_t row, void* target) const {
  if (row_bytes_ == 0) return;
  const uint64_t start = offset_ + row * row_bytes_;
  std::unique_lock lock(mutex_);
  // Threads that share a run of rows arrive a little out of order.
  const bool is_near = std::abs(row - std::exchange(last_row_, row)) <= kRequestsAtOnce;
  if (start < view_start_ || start + row_bytes_ > view_end_) {
    const bool fits_whole = file_->size() <= view_bytes_;
    if (!fits_whole && (!is_near || row_bytes_ > view_bytes_ / 4)) {
      lock.unlock();
      return file_->read_at(start, target, row_bytes_);
    }
    const uint64_t first = fits_whole ? 0 : start;
    const size_t size = std::min<uint64_t>(view_bytes_, file_->size() - first);
    view_end_ = 0;
    view_.reset();
    view_ = file_->view(first, size);
    view_start_ = first;
    view_end_ = first + size;
  }
  std::memcpy(target, view_.get() + (start - view_start_), row_bytes_);
}

void add_file(Digest& digest, const RandomFile& file, uint64_t most_bytes) {
  digest.add_sampled(file.size(), most_bytes, [&](uint64_t offset, char* target, size_t count) {
    file.read_at(offset, target, count);
  });
}

}  // namespace lockstep
