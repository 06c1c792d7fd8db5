#include "backend/cpu/thread_pool.h"

#include <sched.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include <filesystem>
#include <fstream>
#include <optional>

#include "core/fail.h"

namespace lockstep::cpu {
namespace {

thread_local int place_in_pool = 0;

int64_t cores_in_quota(int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? ceil_div(quota, period) : INT32_MAX;
}

int64_t cgroup_cores() {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  int64_t cores = cores_in_quota(quota, period);

  // Version 2, where any group above ours may set the limit.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      quota = 0;
      std::ifstream("/sys/fs/cgroup" / group / "cpu.max") >> quota >> period;
      cores = std::min(cores, cores_in_quota(quota, period));
      if (!group.has_relative_path()) break;
    }
  }
  return cores;
}

/// Takes the next number of a range, unless none is left. `seen` is the caller's guess at the
/// range.
std::optional<uint32_t> claim_from(std::atomic<uint64_t>& range, uint64_t& seen) {
  while (static_cast<uint32_t>(seen) < seen >> 32U) {
    if (range.compare_exchange_weak(seen, seen + 1, std::memory_order_acquire))
      return static_cast<uint32_t>(seen++);
  }
  return std::nullopt;
}

}  // namespace

int usable_cores() {
  cpu_set_t mask;
  const int64_t allowed = sched_getaffinity(0, sizeof mask, &mask) == 0
                              ? CPU_COUNT(&mask)
                              : int64_t{std::thread::hardware_concurrency()};
  return static_cast<int>(std::max<int64_t>(1, std::min(allowed, cgroup_cores())));
}

// Zen 4 takes 10 ns for each line, or 40 between dies, and fetching ahead does not shorten that.
// Zen 3, which lacks AVX-512, takes half as long within a die.
LineSharing line_sharing_here() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  constexpr int kCoresInDie = 8;
  if (__builtin_cpu_is("amd") &&
      (__builtin_cpu_supports("avx512f") || usable_cores() > kCoresInDie))
    return LineSharing::Slow;
#endif
  return LineSharing::Quick;
}

#if defined(__x86_64__)
FlushDenormals::FlushDenormals() : previous_(_mm_getcsr()) {
  constexpr unsigned kFlushInputsAndResults = 0x8040;
  _mm_setcsr(previous_ | kFlushInputsAndResults);
}
FlushDenormals::~FlushDenormals() { _mm_setcsr(previous_); }
#else
FlushDenormals::FlushDenormals() = default;
FlushDenormals::~FlushDenormals() = default;
#endif

ThreadPool::ThreadPool(int threads) : lanes_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail("could not start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

int ThreadPool::current_thread() { return place_in_pool; }

void ThreadPool::stop() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::reserve_scratch(int64_t floats) {
  for (Lane& lane : lanes_) {
    lane.scratch.reserve(floats);
  }
}

void ThreadPool::dispatch(int64_t tasks, const void* context, Call call) {
  context_ = context;
  call_ = call;
  unfinished_.store(tasks, std::memory_order_relaxed);
  for (int thread = 0; thread < threads(); ++thread) {
    const uint64_t first = ceil_div(tasks * thread, threads());
    const uint64_t end = ceil_div(tasks * (thread + 1), threads());
    lanes_[thread].range.store(end << 32U | first, std::memory_order_release);
  }
  ++generation_;
  if (sleepers_ > 0) generation_.notify_all();
  work(0);
  const auto is_done = [&] { return unfinished_.load(std::memory_order_acquire) == 0; };
  while (!is_done() && do_chore()) {
  }
  while (!wait_briefly(is_done)) {
  }
}

void ThreadPool::open_chores(int64_t count) {
  if (std::ssize(has_chore_ended_) < count)
    has_chore_ended_ = std::vector<std::atomic<bool>>(count);
  for (int64_t i = 0; i < count; ++i) has_chore_ended_[i].store(false, std::memory_order_relaxed);
  posted_chores_ = count;
  leading_chores_ = 0;
  chores_.store(static_cast<uint64_t>(count) << 32U, std::memory_order_release);
}

bool ThreadPool::do_chore() {
  uint64_t seen = chores_.load(std::memory_order_relaxed);
  const std::optional<uint32_t> chore = claim_from(chores_, seen);
  if (!chore) return false;
  chore_call_(chore_context_, *chore);
  has_chore_ended_[*chore].store(true, std::memory_order_release);
  return true;
}

void ThreadPool::wake_for_chores() {
  if (sleepers_ == 0) return;
  chore_generation_ = generation_ + 1;
  ++generation_;
  generation_.notify_one();
}

int64_t ThreadPool::finish_chores(int64_t count) {
  const auto are_enough = [&] {
    while (leading_chores_ < posted_chores_ &&
           has_chore_ended_[leading_chores_].load(std::memory_order_acquire))
      ++leading_chores_;
    return leading_chores_ >= std::min(count, posted_chores_);
  };
  while (!are_enough() && do_chore()) {
  }
  while (!wait_briefly(are_enough)) {
  }
  return leading_chores_;
}

// A job cannot end while a claimed task is unfinished, so context_ and call_ belong to the task
// even for a thread that woke up late. Tasks count as unfinished until this returns, so all that
// it runs are of one job.
void ThreadPool::work(int thread) {
  int64_t finished = 0;
  for (int distance = 0; distance < threads(); ++distance) {
    std::atomic<uint64_t>& range = lanes_[(thread + distance) % threads()].range;
    uint64_t seen = range.load(std::memory_order_relaxed);
    // Helpers take from the front too, so that short tasks at the end even out the finish.
    while (const std::optional<uint32_t> task = claim_from(range, seen)) {
      call_(context_, *task, lanes_[thread].scratch.data(), finished == 0);
      ++finished;
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::serve(int thread) {
  const FlushDenormals flush;
  place_in_pool = thread;
  bool is_for_chores = false;
  for (uint32_t served = 0;;) {
    const auto is_called = [&] {
      while (generation_.load(std::memory_order_acquire) == served) {
        if (!do_chore()) return false;
      }
      return true;
    };
    if (!(is_for_chores ? is_called() : wait_briefly(is_called))) {
      ++sleepers_;
      generation_.wait(served);
      --sleepers_;
    }
    served = generation_;
    if (stopping_) return;
    is_for_chores = served == chore_generation_;
    work(thread);
  }
}

}  // namespace lockstep::cpu
