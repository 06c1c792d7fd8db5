#include "backend/cpu/picked_feeds.h"

#include "backend/cpu/plan.h"
#include "backend/cpu/simd/lookahead.h"
#include "core/convert.h"

namespace lockstep::cpu {

PickedFeeds::PickedFeeds(std::vector<Array> first, std::vector<PickedRows> picked, int step_count,
                         SpareThreads& threads)
    : later(first.size()), batch_rows(first.front().shape()[0]) {
  constexpr size_t kLeastCopiedLater = 64 << 10;
  arrays = std::move(first);
  steps = step_count;
  for (size_t i = 0; i < arrays.size(); ++i) {
    batch_bytes.push_back(arrays[i].size() * sizeof(float));
    const DType dtype = compute_dtype_of(arrays[i].dtype());
    if (arrays[i].dtype() == cpu_storage_of(dtype) && arrays[i].byte_size() >= kLeastCopiedLater) {
      later[i] = std::move(picked[i]);
    } else {
      arrays[i] = to_cpu_storage(picked[i].stacked_under(arrays[i], &threads).astype(dtype));
    }
  }
}

void PickedFeeds::make_room(std::vector<Array>& room) const {
  room.resize(later.size());
  for (size_t i = 0; i < later.size(); ++i) {
    if (later[i] && !room[i].defined()) room[i] = Array::uninitialized({2, arrays[i].size()});
  }
}

BatchCopier::BatchCopier(const PickedFeeds& feeds, std::span<const Array> room, ThreadPool& pool)
    : feeds_(feeds), room_(room), pool_(pool) {
  // A thread that has begun a part may be late for the next kernel by a microsecond or two.
  constexpr size_t kBytesInPart = 16 << 10;
  for (size_t i = 0; i < feeds.later.size(); ++i) {
    if (feeds.later[i]) parts_ += static_cast<int64_t>(feeds.arrays[i].byte_size() / kBytesInPart);
  }
  parts_ = std::min(parts_, feeds.batch_rows);
}

void BatchCopier::start_step(int step) {
  if (parts_ > 0) pool_.finish_chores();
  next_step_ = step + 1;
  if (next_step_ == feeds_.steps) return;
  if (parts_ > 0) pool_.post_chores(parts_, *this);
  for (int feed = 0; feed < count_of(feeds_.later); ++feed) {
    if (!feeds_.later[feed])
      fetch_row(reinterpret_cast<const float*>(batch_of(feed, next_step_)),
                static_cast<int64_t>(feeds_.batch_bytes[feed] / sizeof(float)));
  }
}

void BatchCopier::operator()(int64_t part) const {
  const int64_t first = part_start(feeds_.batch_rows, part, parts_);
  const int64_t end = part_start(feeds_.batch_rows, part + 1, parts_);
  const int64_t before = (next_step_ - 1) * feeds_.batch_rows;
  for (int feed = 0; feed < count_of(feeds_.later); ++feed) {
    if (const std::optional<PickedRows>& rows = feeds_.later[feed])
      rows->copy(before + first, before + end,
                 batch_of(feed, next_step_) + first * rows->row_bytes());
  }
}

}  // namespace lockstep::cpu
