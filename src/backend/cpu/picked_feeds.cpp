#include "backend/cpu/picked_feeds.h"

#include "backend/cpu/plan.h"
#include "backend/cpu/simd/lookahead.h"
#include "core/convert.h"

namespace lockstep::cpu {

PickedFeeds::PickedFeeds(std::vector<Array> first, std::vector<PickedRows> picked, int step_count,
                         SpareThreads& threads)
    : later(first.size()), batch_rows(first.front().shape()[0]) {
  constexpr size_t kLeastCopiedLater = 64 << 10;
  // A thread wakes in less than this share of the time of even a tiny model's steps.
  constexpr int kReadyShare = 24;
  constexpr int kLeastSteps = 16;
  arrays = std::move(first);
  steps = step_count;
  const size_t largest = std::ranges::max(arrays, {}, &Array::byte_size).byte_size();
  const bool copies_rest = largest < kLeastCopiedLater && steps >= kLeastSteps &&
                           steps * largest >= 2 * kLeastCopiedLater;
  if (copies_rest) {
    ready_steps = std::max(steps / kReadyShare, 2);
    copied_steps = steps - ready_steps;
  }
  for (size_t i = 0; i < arrays.size(); ++i) {
    batch_bytes.push_back(arrays[i].size() * sizeof(float));
    const DType dtype = compute_dtype_of(arrays[i].dtype());
    if (arrays[i].dtype() == cpu_storage_of(dtype) &&
        (copies_rest || arrays[i].byte_size() >= kLeastCopiedLater)) {
      if (copies_rest)
        arrays[i] = picked[i].stacked_under(arrays[i], (ready_steps - 1) * batch_rows, nullptr);
      later[i] = std::move(picked[i]);
    } else {
      arrays[i] = to_cpu_storage(
          picked[i].stacked_under(arrays[i], picked[i].count(), &threads).astype(dtype));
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
    copy_from(feeds_.ready_steps);
  } else if (step == unsure_step_) {
    unsure_step_ = next_step_ + whole_batches();
    if (step >= unsure_step_ || feeds_.copied_steps == 1)
      copy_from(next_step_ + feeds_.copied_steps);
  }
  if (step + 1 == feeds_.steps) return;
  for (int feed = 0; feed < count_of(feeds_.later); ++feed) {
    if (!feeds_.later[feed] || step + 1 < unsure_step_)
      fetch_row(reinterpret_cast<const float*>(batch_of(feed, step + 1)),
                static_cast<int64_t>(feeds_.batch_bytes[feed] / sizeof(float)));
  }
}

int BatchCopier::whole_batches() const {
  const int64_t parts = leading_parts_.load(std::memory_order_acquire);
  if (parts == 0) return 0;
  const int64_t rows = part_start(feeds_.copied_steps * feeds_.batch_rows, parts, parts_);
  return static_cast<int>(rows / feeds_.batch_rows);
}

void BatchCopier::copy_from(int step) {
  pool_.finish_chores();
  next_step_ = unsure_step_ = step;
  leading_parts_.store(0, std::memory_order_relaxed);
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
  leading_parts_.compare_exchange_strong(part, part + 1, std::memory_order_release,
                                         std::memory_order_relaxed);
}

}  // namespace lockstep::cpu
