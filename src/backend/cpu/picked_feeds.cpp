#include "backend/cpu/picked_feeds.h"

#include "backend/cpu/plan.h"
#include "backend/cpu/simd/lookahead.h"
#include "core/convert.h"

namespace lockstep::cpu {

PickedFeeds::PickedFeeds(std::vector<Array> first, std::vector<PickedRows> picked, int step_count,
                         SpareThreads& threads)
    : later(first.size()), batch_rows(first.front().shape()[0]) {
  constexpr size_t kLeastCopiedLater = 64 << 10;
  constexpr int kLeastSteps = 16;
  arrays = std::move(first);
  steps = step_count;
  const size_t largest = std::ranges::max(arrays, {}, &Array::byte_size).byte_size();
  const bool copies_rest = largest < kLeastCopiedLater && steps >= kLeastSteps &&
                           steps * largest >= 2 * kLeastCopiedLater;
  if (copies_rest) copied_steps = steps - 1;
  for (size_t i = 0; i < arrays.size(); ++i) {
    batch_bytes.push_back(arrays[i].size() * sizeof(float));
    const DType dtype = compute_dtype_of(arrays[i].dtype());
    if (arrays[i].dtype() == cpu_storage_of(dtype) &&
        (copies_rest || arrays[i].byte_size() >= kLeastCopiedLater)) {
      later[i] = std::move(picked[i]);
    } else {
      arrays[i] = to_cpu_storage(picked[i].stacked_under(arrays[i], &threads).astype(dtype));
    }
  }
}

void PickedFeeds::make_room(std::vector<Array>& room) const {
  room.resize(later.size());
  for (size_t i = 0; i < later.size(); ++i) {
    const auto size =
        static_cast<int64_t>(std::max(copied_steps, 2) * batch_bytes[i] / sizeof(float));
    if (later[i] && (!room[i].defined() || room[i].size() < size))
      room[i] = Array::uninitialized({size});
  }
}

BatchCopier::BatchCopier(const PickedFeeds& feeds, std::span<const Array> room, ThreadPool& pool)
    : feeds_(feeds), room_(room), pool_(pool) {
  // A thread that has begun a part may be late for the next kernel by a microsecond or two.
  constexpr size_t kBytesInPart = 16 << 10;
  for (size_t i = 0; i < feeds.later.size(); ++i) {
    if (feeds.later[i])
      parts_ +=
          ceil_div(feeds.copied_steps * static_cast<int64_t>(feeds.batch_bytes[i]), kBytesInPart);
  }
  parts_ = std::min(parts_, feeds.copied_steps * feeds.batch_rows);
}

void BatchCopier::start_step(int step) {
  if (step == 0) {
    copy_from(1);
  } else if (step == unsure_step_ && parts_ > 0) {
    finish_batch(step);
  }
  if (step + 1 == feeds_.steps) return;
  for (int feed = 0; feed < count_of(feeds_.later); ++feed) {
    if (!feeds_.later[feed] || step + 1 < unsure_step_)
      fetch_row(reinterpret_cast<const float*>(batch_of(feed, step + 1)),
                static_cast<int64_t>(feeds_.batch_bytes[feed] / sizeof(float)));
  }
}

void BatchCopier::finish_batch(int step) {
  const int64_t steps = feeds_.copied_steps;
  const int64_t ended = pool_.finish_chores(ceil_div((step + 1 - next_step_) * parts_, steps));
  unsure_step_ = next_step_ + static_cast<int>(part_start(steps, ended, parts_));
  if (ended == parts_) copy_from(unsure_step_);
}

void BatchCopier::copy_from(int step) {
  next_step_ = unsure_step_ = step;
  if (parts_ == 0 || step == feeds_.steps) return;
  pool_.post_chores(parts_, *this);
  if (feeds_.copied_steps > 1) pool_.wake_for_chores();
}

void BatchCopier::operator()(int64_t part) const {
  const int64_t count = feeds_.copied_steps * feeds_.batch_rows;
  const int64_t first = part_start(count, part, parts_);
  const int64_t end = part_start(count, part + 1, parts_);
  const int64_t before = (next_step_ - 1) * feeds_.batch_rows;
  for (int feed = 0; feed < count_of(feeds_.later); ++feed) {
    if (const std::optional<PickedRows>& rows = feeds_.later[feed])
      rows->copy(before + first, before + end,
                 batch_of(feed, next_step_) + first * rows->row_bytes());
  }
}

}  // namespace lockstep::cpu
