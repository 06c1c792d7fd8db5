#pragma once

#include <atomic>
#include <thread>
#include <type_traits>
#include <vector>

#include "backend/cpu/arena.h"

namespace lockstep::cpu {

/// The cores that this process may use: its affinity mask, capped by its cgroup's quota.
int usable_cores();

/// How quickly a core overwrites cache lines that another has read. It changes no result.
enum class LineSharing : uint8_t { Quick, Slow };
LineSharing line_sharing_here();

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
#endif
  }
  return false;
}

/// Makes this thread treat denormal floats as zero, which are otherwise very slow.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  unsigned previous_ = 0;
};

/// A task that takes `is_first` learns whether it is its thread's first of the job. If not, the
/// scratch holds what the one before left.
template <class Function>
void call_task(const Function& function, int64_t task, float* scratch, bool is_first) {
  if constexpr (std::is_invocable_v<Function, int64_t, float*, bool>) {
    function(task, scratch, is_first);
  } else {
    function(task, scratch);
  }
}

/// Runs numbered tasks. Each thread starts on its own run of them, which keeps a part of the batch
/// in one core's cache from kernel to kernel, and then helps the others.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return count_of(lanes_); }
  bool is_awake() const { return sleepers_ == 0; }
  /// Its number in its pool, or 0 for a thread that calls `run`.
  static int current_thread();
  float* own_scratch() const { return lanes_[0].scratch.data(); }
  /// Makes every thread's scratch hold at least `floats`.
  void reserve_scratch(int64_t floats);

  /// Calls `function` for each task, as `call_task` does, and returns when all are done. It must
  /// not throw.
  template <class Function>
  void run(int64_t tasks, const Function& function) {
    dispatch(tasks, &function,
             [](const void* context, int64_t task, float* scratch, bool is_first) {
               call_task(*static_cast<const Function*>(context), task, scratch, is_first);
             });
  }

  /// Leaves `function(chore)` to threads that would otherwise wait, and returns at once. Chores
  /// must be short and must not throw. `function` must live until `finish_chores` has ended all of
  /// them, which must come before the next post.
  template <class Function>
  void post_chores(int64_t count, const Function& function) {
    chore_context_ = &function;
    chore_call_ = [](const void* context, int64_t chore) {
      (*static_cast<const Function*>(context))(chore);
    };
    open_chores(count);
  }
  /// Helps until the first `count` have ended. Returns how many of the first ones have.
  int64_t finish_chores(int64_t count = INT64_MAX);
  /// Wakes one thread, in case kernels are too small to. It sleeps again without spinning, which
  /// would slow a caller on the same physical core.
  void wake_for_chores();

 private:
  using Call = void (*)(const void* context, int64_t task, float* scratch, bool is_first);

  struct alignas(64) Lane {
    /// The next task in the low half, and the end in the high half.
    std::atomic<uint64_t> range = 0;
    WorkingMemory scratch;
  };

  void dispatch(int64_t tasks, const void* context, Call call);
  void work(int thread);
  void open_chores(int64_t count);
  /// False if none is left to start.
  bool do_chore();
  void serve(int thread);
  void stop();

  std::vector<Lane> lanes_;
  std::vector<std::thread> workers_;
  const void* context_ = nullptr;
  Call call_ = nullptr;
  std::atomic<uint32_t> generation_ = 0;
  /// The last one that had no tasks.
  std::atomic<uint32_t> chore_generation_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  /// As a lane's range.
  alignas(64) std::atomic<uint64_t> chores_ = 0;
  const void* chore_context_ = nullptr;
  void (*chore_call_)(const void* context, int64_t chore) = nullptr;
  std::vector<std::atomic<bool>> has_chore_ended_;
  // Only the thread that posts uses these.
  alignas(64) int64_t posted_chores_ = 0;
  int64_t leading_chores_ = 0;
};

/// The threads that a kernel may use: a pool's or, inside a task, this one alone.
class Workers {
 public:
  explicit Workers(ThreadPool& pool)
      : pool_(pool.threads() > 1 ? &pool : nullptr), scratch_(pool.own_scratch()) {}

  Workers alone(float* scratch) const {
    Workers one = *this;
    one.pool_ = nullptr;
    one.scratch_ = scratch;
    return one;
  }
  bool is_alone() const { return pool_ == nullptr; }

  /// As ThreadPool::run, but on this thread alone unless `worth_sharing`.
  template <class Function>
  void run(int64_t tasks, bool worth_sharing, const Function& function) const {
    if (worth_sharing && tasks > 1 && pool_ != nullptr) return pool_->run(tasks, function);
    for (int64_t task = 0; task < tasks; ++task) call_task(function, task, scratch_, task == 0);
  }
  template <class Function>
  void run(int64_t tasks, const Function& function) const {
    run(tasks, true, function);
  }

 private:
  ThreadPool* pool_;
  float* scratch_;
};

}  // namespace lockstep::cpu
