#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "core/numbers.h"

namespace lockstep::cpu {

/// Waits for `ready`: spinning at first, then yielding, so that jobs which share cores still move.
/// Returns false once the wait has grown long enough to be worth a sleep.
template <class Ready>
bool wait_briefly(const Ready& ready) {
  constexpr int kSpins = 400;
  constexpr int kYields = 2000;
  for (int round = 0; round < kSpins + kYields; ++round) {
    if (ready()) return true;
    if (round >= kSpins) std::this_thread::yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    // Its `yield` takes no time on cores that run one thread each.
    asm volatile("isb");
#endif
  }
  return false;
}

/// Refers to a function that outlives it. Unlike std::function, it never allocates.
template <class... Arguments>
class FunctionRef {
 public:
  FunctionRef() = default;
  template <class Function>
  explicit FunctionRef(const Function* function)
      : function_(function), call_([](const void* erased, Arguments... arguments) {
          (*static_cast<const Function*>(erased))(arguments...);
        }) {}

  void operator()(Arguments... arguments) const { call_(function_, arguments...); }

 private:
  const void* function_ = nullptr;
  void (*call_)(const void*, Arguments...) = nullptr;
};

/// Numbered tasks, with work stealing. Each taker starts on its own range of them, which keeps a
/// part of the batch in one core's cache from kernel to kernel, and then helps its neighbours.
class TaskQueues {
 public:
  explicit TaskQueues(int takers) : queues_(takers) {}

  int takers() const { return count_of(queues_); }
  void deal(int64_t tasks);
  /// Calls `run(task)` until none is left, and returns how often.
  template <class Run>
  int64_t drain(int taker, const Run& run) {
    int64_t taken = 0;
    for (int distance = 0; distance < takers(); ++distance) {
      std::atomic<uint64_t>& range = queues_[(taker + distance) % takers()].range;
      // Thieves take from the front too, so that short tasks at the end even out the finish.
      for (uint64_t seen = range.load(std::memory_order_relaxed);
           static_cast<uint32_t>(seen) < seen >> 32U;) {
        if (!range.compare_exchange_weak(seen, seen + 1, std::memory_order_acquire)) continue;
        run(int64_t{static_cast<uint32_t>(seen++)});
        ++taken;
      }
    }
    return taken;
  }

 private:
  struct alignas(64) Queue {
    /// The next task in the low half, and the end in the high half.
    std::atomic<uint64_t> range = 0;
  };

  std::vector<Queue> queues_;
};

/// Threads that run one parallel loop at a time. Member 0 is whichever thread starts the loop, and
/// the others wait for it in `serve`. Tasks must not throw.
class Team {
 public:
  explicit Team(int size) : queues_(size) {}

  int size() const { return queues_.takers(); }

  /// Calls `run(task, member)` for each task, and returns when all are done. False, and calls
  /// nothing, if the team is in another thread's loop.
  bool try_run(int64_t tasks, FunctionRef<int64_t, int> run);
  /// The same, but the team splits into smaller ones of `team_size`, which each take a task at a
  /// time. Calls `run(task, the number of the smaller team, that team)`.
  bool try_run_in_teams(int64_t tasks, int team_size, FunctionRef<int64_t, int, Team*> run);

  /// Helps with every loop until `close`.
  void serve(int member);
  void close();

 private:
  /// Smaller teams, and the tasks that they share.
  struct Split {
    explicit Split(int count) : tasks(count) {}

    TaskQueues tasks;
    std::vector<std::unique_ptr<Team>> teams;
  };

  void run_loop(int64_t tasks, FunctionRef<int64_t, int> run);
  void work(int member);

  TaskQueues queues_;
  FunctionRef<int64_t, int> run_;
  /// Counts the loops. Members wait for it to change.
  std::atomic<uint32_t> generation_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> is_closed_ = false;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  alignas(64) std::atomic<bool> is_taken_ = false;
  /// Of a smaller team: the members that have come.
  std::atomic<int> arrivals_ = 0;
  /// By the size of their teams. They are kept, so that a step allocates nothing.
  std::map<int, Split> splits_;
};

}  // namespace lockstep::cpu
