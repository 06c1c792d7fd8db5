#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <span>

#include "backend/cpu/arena.h"
#include "backend/device.h"

namespace lockstep::cpu {

/// A number that this process has not used before.
inline uint64_t new_version() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

struct CpuBuffer : Buffer {
  explicit CpuBuffer(std::vector<Array> stored) : copies(std::move(stored)) {}
  Array download() const override { return copies[0].clone(); }
  Array download_part(int replica) const override { return copies[replica].clone(); }

  /// One for each replica; for an output, the first's alone.
  std::vector<Array> copies;
  /// Whether a running call has it as state. Only `Calls` touches this.
  bool is_in_use = false;
  /// It names the contents: a call that may change them gives it a new one.
  uint64_t version = new_version();
};

/// The calls that threads are making to one device. Those that share no state run side by side,
/// each in working memory of its own.
class Calls {
 public:
  struct ReplicaMemory {
    WorkingMemory working;
    /// Frozen weights, as the last call that had any packed them.
    WorkingMemory packed;
    /// The versions of that call's program and of its frozen state.
    std::vector<uint64_t> packed_versions;
  };
  using Memory = std::vector<ReplicaMemory>;

  /// Waits until it may run, and then counts as running while it lives.
  class Call {
   public:
    Call(Calls& calls, std::span<Buffer* const> state);
    ~Call();
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

    ReplicaMemory& memory_of(int replica) { return memory_[replica]; }

   private:
    void mark_state(bool is_in_use) const;

    Calls& calls_;
    std::span<Buffer* const> state_;
    Memory memory_;
  };

  Calls(int replicas, bool one_at_a_time) : replicas_(replicas), one_at_a_time_(one_at_a_time) {}

  void free_spare_memory();

 private:
  int replicas_;
  bool one_at_a_time_;
  std::mutex mutex_;
  std::condition_variable call_ended_;
  int running_ = 0;
  /// Kept from call to call, since fresh pages are slow.
  std::vector<Memory> spare_;
};

}  // namespace lockstep::cpu
