#pragma once

#include <optional>

#include "backend/cpu/thread_pool.h"
#include "backend/device.h"

namespace lockstep::cpu {

/// The feeds of one replica, from rows in memory. A large feed stays in the user's array until a
/// step is about to need it, and `arrays` holds only its first batch. Any other is a whole stack.
struct PickedFeeds : Feeds {
  /// As Executable::stage_picked takes them.
  PickedFeeds(std::vector<Array> first, std::vector<PickedRows> picked, int step_count,
              SpareThreads& threads);

  /// Gives each feed that is copied later an array for two batches, unless it has one.
  void make_room(std::vector<Array>& room) const;

  /// For each feed; empty for a stack.
  std::vector<std::optional<PickedRows>> later;
  std::vector<size_t> batch_bytes;
  int64_t batch_rows;
};

/// Has each batch of such feeds copied during the step before, by threads that would otherwise wait
/// for each other.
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
    return step > 0 && feeds_.later[feed] ? room_[feed].bytes() + step % 2 * bytes
                                          : feeds_.arrays[feed].bytes() + step * bytes;
  }

  /// Copies a part of the next batch.
  void operator()(int64_t part) const;

 private:
  const PickedFeeds& feeds_;
  std::span<const Array> room_;
  ThreadPool& pool_;
  int64_t parts_ = 0;
  int next_step_ = 0;
};

}  // namespace lockstep::cpu
