#include "backend/cpu/profiler.h"

#include "backend/cpu/kernel.h"

namespace lockstep::cpu {

double Profiler::seconds_so_far() const {
  double seconds = 0;
  for (const Thread& thread : threads_) seconds += thread.seconds;
  return seconds;
}

// The totals add up to the time on the clock: a kernel that runs on some of the threads counts by
// that share, and one that holds others counts for what they leave.
void Profiler::time(const Kernel& kernel, const std::function<void(const Frame&)>& function,
                    const Frame& frame, bool is_work) {
  constexpr size_t kMostSpans = 200'000;
  const double inner_before = kernel.body ? seconds_so_far() : 0;
  const Clock::time_point start = Clock::now();
  function(frame);
  const double elapsed = std::chrono::duration<double>(Clock::now() - start).count();
  double seconds = elapsed * frame.pool.threads() / count_of(threads_);
  if (kernel.body) seconds -= seconds_so_far() - inner_before;

  const int index = frame.pool.first_thread();
  Thread& thread = threads_[index];
  const auto [entry, is_new] = thread.totals.try_emplace(kernel.number);
  KernelTimes::Total& total = entry->second;
  if (is_new) total = {kernel.layer, kernel.name, kernel.configuration};
  total.seconds += seconds;
  if (is_work) total.flops += kernel.flops;
  thread.seconds += seconds;
  if (thread.spans.size() < kMostSpans / threads_.size()) {
    thread.spans.push_back(
        {kernel.number, index, std::chrono::duration<double>(start - origin_).count(), elapsed});
  }
}

KernelTimes Profiler::times() const {
  KernelTimes all{.steps = steps_};
  for (const Thread& thread : threads_) {
    for (const auto& [number, part] : thread.totals) {
      const auto [entry, is_new] = all.totals.try_emplace(number, part);
      if (is_new) continue;
      entry->second.seconds += part.seconds;
      entry->second.flops += part.flops;
    }
    append(all.spans, thread.spans);
  }
  return all;
}

}  // namespace lockstep::cpu
