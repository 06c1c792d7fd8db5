#pragma once

#include <atomic>
#include <span>

#include "backend/cpu/threads/thread_pool.h"
#include "backend/device.h"
#include "backend/hosts.h"

namespace lockstep {

/// One operand of a collective, as one replica has it.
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
    /// The input is a part of `count` bytes, and the output has room for those of all replicas.
    void all_gather(const Summand& part) const { group->all_gather(index, part); }
    /// The output is a part of `count` floats, and the input has so many for each replica.
    void reduce_scatter(const Summand& part, DType dtype) const {
      group->reduce_scatter(index, part, dtype);
    }
  };

  /// `hosts` may be null. `places` are those of the replicas' threads, as ThreadPool takes them.
  ReplicaGroup(int local_replicas, std::shared_ptr<Hosts> hosts, double timeout_seconds,
               std::span<const cpu::Processors> places = {});

  const ReplicaLayout& layout() const { return layout_; }
  /// The least of what the hosts give.
  int64_t least_of_hosts(int64_t own) const;
  /// Runs `action` for each replica at once. If one throws, the others stop and this throws.
  void run(const std::function<void(const Member&)>& action);

 private:
  void all_reduce(int index, std::span<const Summand> summands, DType dtype);
  void all_gather(int index, const Summand& part);
  void reduce_scatter(int index, const Summand& part, DType dtype);
  /// Sums `count` values from `first` of every replica's offer at `operand`.
  void sum_offered(size_t operand, int64_t first, int64_t count, DType dtype, void* total) const;
  /// Memory that the replicas share. All of them must ask.
  std::byte* staging(int index, int64_t bytes);
  void wait_for_all();

  ReplicaLayout layout_;
  std::shared_ptr<Hosts> hosts_;
  double timeout_seconds_;
  cpu::ThreadPool threads_;
  std::vector<std::span<const Summand>> offered_;
  Array staging_;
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
