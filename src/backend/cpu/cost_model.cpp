#include "backend/cpu/cost_model.h"

namespace lockstep::cpu {

Loop Loop::over(int64_t items, int64_t tasks, double per_item, double per_task) {
  return {tasks, static_cast<double>(items) * per_item + static_cast<double>(tasks) * per_task,
          static_cast<double>(ceil_div(items, std::max<int64_t>(tasks, 1))) * per_item + per_task};
}

void Loop::add_task(double time) {
  ++tasks;
  total += time;
  longest = std::max(longest, time);
}

// Both bounds hold for any schedule in which no thread rests while a task waits. The second is
// Graham's.
double Loop::time_on(int threads) const {
  if (threads == 1 || tasks <= 1) return total;
  return barrier_time(threads) + std::min(static_cast<double>(ceil_div(tasks, threads)) * longest,
                                          (total - longest) / threads + longest);
}

double time_on(int threads, std::span<const Loop> loops) {
  double time = 0;
  for (const Loop& loop : loops) time += loop.time_on(threads);
  return time;
}

double schedule_time(int takers, std::span<const double> tasks) {
  const auto range_start = [&](int64_t taker) {
    return ceil_div(std::ssize(tasks) * taker, takers);
  };
  std::vector<int64_t> next;
  for (int taker = 0; taker < takers; ++taker) next.push_back(range_start(taker));
  std::vector<double> busy_until(takers);
  for (size_t taken = 0; taken < tasks.size(); ++taken) {
    const auto taker = std::ranges::min_element(busy_until);
    int64_t queue = taker - busy_until.begin();
    while (next[queue] == range_start(queue + 1)) queue = (queue + 1) % takers;
    *taker += tasks[next[queue]++];
  }
  return std::ranges::max(busy_until);
}

int64_t parts_to_fill(int threads, int64_t tasks, int64_t most) {
  constexpr double kFullEnough = 0.9;
  const auto fullness = [&](int64_t parts) {
    return static_cast<double>(tasks * parts) /
           static_cast<double>(round_up(tasks * parts, threads));
  };
  int64_t best = 1;
  for (int64_t parts = 2; parts <= most && fullness(best) < kFullEnough; ++parts) {
    if (fullness(parts) > fullness(best)) best = parts;
  }
  return best;
}

}  // namespace lockstep::cpu
