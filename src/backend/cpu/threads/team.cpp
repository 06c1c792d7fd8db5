#include "backend/cpu/threads/team.h"

namespace lockstep::cpu {

void TaskQueues::deal(int64_t tasks) {
  for (int taker = 0; taker < takers(); ++taker) {
    const uint64_t first = ceil_div(tasks * taker, takers());
    const uint64_t end = ceil_div(tasks * (taker + 1), takers());
    queues_[taker].range.store(end << 32U | first, std::memory_order_release);
  }
}

bool Team::try_run(int64_t tasks, FunctionRef<int64_t, int> run) {
  if (is_taken_.exchange(true, std::memory_order_acquire)) return false;
  run_loop(tasks, run);
  is_taken_.store(false, std::memory_order_release);
  return true;
}

// Each place in a smaller team is a task of this one. The first to come leads, so nobody waits for
// a leader that has yet to be scheduled.
bool Team::try_run_in_teams(int64_t tasks, int team_size, FunctionRef<int64_t, int, Team*> run) {
  if (is_taken_.exchange(true, std::memory_order_acquire)) return false;
  const int count = size() / team_size;
  Split& split = splits_.try_emplace(team_size, count).first->second;
  while (count_of(split.teams) < count) split.teams.push_back(std::make_unique<Team>(team_size));
  for (const std::unique_ptr<Team>& team : split.teams) {
    team->arrivals_ = 0;
    team->is_closed_ = false;
  }
  split.tasks.deal(tasks);
  const auto take_place = [&](int64_t place, int /*member*/) {
    const auto number = static_cast<int>(place / team_size);
    if (number >= count) return;
    Team& team = *split.teams[number];
    if (const int member = team.arrivals_++; member > 0) return team.serve(member);
    split.tasks.drain(number, [&](int64_t task) { run(task, number, &team); });
    team.close();
  };
  run_loop(size(), FunctionRef<int64_t, int>(&take_place));
  is_taken_.store(false, std::memory_order_release);
  return true;
}

void Team::run_loop(int64_t tasks, FunctionRef<int64_t, int> run) {
  run_ = run;
  unfinished_.store(tasks, std::memory_order_relaxed);
  queues_.deal(tasks);
  ++generation_;
  if (sleepers_ > 0) generation_.notify_all();
  work(0);
  while (!wait_briefly([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

// A loop cannot end while a task that was taken counts as unfinished, so run_ belongs to the task
// even for a member that woke up late.
void Team::work(int member) {
  const int64_t finished = queues_.drain(member, [&](int64_t task) { run_(task, member); });
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void Team::serve(int member) {
  for (uint32_t served = generation_; !is_closed_; served = generation_) {
    work(member);
    if (wait_briefly([&] { return generation_.load(std::memory_order_acquire) != served; }))
      continue;
    ++sleepers_;
    generation_.wait(served);
    --sleepers_;
  }
}

void Team::close() {
  is_closed_ = true;
  ++generation_;
  if (sleepers_ > 0) generation_.notify_all();
}

}  // namespace lockstep::cpu
