#pragma once

#include <optional>

#include "backend/cpu/thread_pool.h"
#include "backend/device.h"

namespace lockstep::cpu {

/// The feeds of one replica, from rows in memory. Of those that are copied later, `arrays` holds
/// only the first batch. Any other is a whole stack.
struct PickedFeeds : Feeds {
  /// As Executable::stage_picked takes them.
  PickedFeeds(std::vector<Array> first, std::vector<PickedRows> picked, int step_count,
              SpareThreads& threads);

  /// Gives each feed that is copied later an array for that, unless it has one.
  void make_room(std::vector<Array>& room) const;

  /// For each feed; empty for a whole stack.
  std::vector<std::optional<PickedRows>> later;
  std::vector<size_t> batch_bytes;
  int64_t batch_rows;
  /// The batches that are copied together: one if they are large, or else all the rest.
  int copied_steps = 1;
};

/// Has the later batches copied during the steps before, by threads that would otherwise wait.
class BatchCopier {
 public:
  BatchCopier(const PickedFeeds& feeds, std::span<const Array> room, ThreadPool& pool);
  ~BatchCopier() { pool_.finish_chores(); }
  BatchCopier(const BatchCopier&) = delete;
  BatchCopier& operator=(const BatchCopier&) = delete;

  /// Steps must come in order.
  void start_step(int step);
  std::byte* batch_of(int feed, int step) const {
    const size_t bytes = feeds_.batch_bytes[feed];
    const int late = step - 1;
    if (late < 0 || !feeds_.later[feed]) return feeds_.arrays[feed].bytes() + step * bytes;
    return room_[feed].bytes() + (feeds_.copied_steps == 1 ? late % 2 : late) * bytes;
  }

  /// Copies a part of the next batches.
  void operator()(int64_t part) const;

 private:
  /// Has the batches from `step` on copied. Those in hand must be there.
  void copy_from(int step);
  /// Waits for one of the batches in hand.
  void finish_batch(int step);

  const PickedFeeds& feeds_;
  std::span<const Array> room_;
  ThreadPool& pool_;
  int64_t parts_ = 0;
  /// The first of those whose batches are in hand.
  int next_step_ = 0;
  /// The first whose batch may not be there yet.
  int unsure_step_ = 0;
};

}  // namespace lockstep::cpu
