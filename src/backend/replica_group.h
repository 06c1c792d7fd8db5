#pragma once

#include <atomic>
#include <span>

#include "backend/cpu/threads/thread_pool.h"
#include "backend/device.h"
#include "backend/hosts.h"

namespace lockstep {

/// One operand of an all-reduce, as one replica has it.
struct Summand {
  const void* input;
  void* output;
  int64_t count;
};

/// The replicas that run on this process's threads, and their link to those of other hosts.
class ReplicaGroup {
 public:
  /// What a replica's kernels know of it.
  struct Member {
    ReplicaGroup* group = nullptr;
    /// Among those of this process.
    int index = 0;

    int replica_id() const { return group->layout().first + index; }
    /// Every replica must make the same call. Sums follow the order of the replicas. The dtype
    /// is a float or a signed integer of 32 or 64 bits.
    void all_reduce(std::span<const Summand> summands, DType dtype) const {
      group->all_reduce(index, summands, dtype);
    }
  };

  /// `hosts` may be null. `places` are those of the replicas' threads, as ThreadPool takes them.
  ReplicaGroup(int local_replicas, std::shared_ptr<Hosts> hosts, double timeout_seconds,
               std::span<const cpu::Processors> places = {});

  const ReplicaLayout& layout() const { return layout_; }
  /// Runs `action` for each replica at once. If one throws, the others stop and this throws.
  void run(const std::function<void(const Member&)>& action);

 private:
  void all_reduce(int index, std::span<const Summand> summands, DType dtype);
  void wait_for_all();

  ReplicaLayout layout_;
  std::shared_ptr<Hosts> hosts_;
  double timeout_seconds_;
  cpu::ThreadPool threads_;
  std::vector<std::span<const Summand>> offered_;
  Array totals_;
  std::atomic<int> arrived_ = 0;
  std::atomic<uint32_t> round_ = 0;
  std::atomic<bool> failed_ = false;
};

/// Where a replica's rows of a feed begin.
inline std::byte* rows_for_replica(const Array& feed, bool is_split, int index,
                                   int local_replicas) {
  return feed.bytes() + (is_split ? feed.byte_size() / local_replicas * index : 0);
}

}  // namespace lockstep
