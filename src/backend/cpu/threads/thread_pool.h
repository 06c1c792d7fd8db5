#pragma once

#include <span>

#include "backend/cpu/threads/placement.h"
#include "backend/cpu/threads/team.h"

namespace lockstep::cpu {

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

/// A team, and the threads that are its members. The count includes the thread that starts a loop.
class ThreadPool {
 public:
  /// `places` is empty, or has one for each member. The first is ignored, since that thread is the
  /// caller's own.
  explicit ThreadPool(int threads, std::span<const Processors> places = {});
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return team_.size(); }
  Team& team() { return team_; }

 private:
  void stop();

  Team team_;
  std::vector<std::thread> members_;
};

/// The threads that a kernel may use, and the scratch of each. While another call has the threads,
/// a loop runs on the caller's alone, which changes no result.
class Workers {
 public:
  /// The scratch of each thread starts `scratch_step` after that of the one before.
  explicit Workers(ThreadPool& pool, float* scratch = nullptr, int64_t scratch_step = 0)
      : Workers(&pool.team(), 0, scratch, scratch_step) {}

  int threads() const { return team_ != nullptr ? team_->size() : 1; }
  /// The caller's number in the whole pool.
  int first_thread() const { return first_thread_; }
  /// That of all these threads, which is one block.
  float* scratch() const { return scratch_; }
  Workers with_scratch(float* scratch, int64_t step) const {
    return {team_, first_thread_, scratch, step};
  }

  /// A parallel loop: calls `function(task, scratch)` for each task, and returns when all are done.
  /// It stays on this thread unless `worth_sharing`. The function must not throw.
  template <class Function>
  void run(int64_t tasks, bool worth_sharing, const Function& function) const {
    const auto on_member = [&](int64_t task, int member) { function(task, scratch_of(member)); };
    if (worth_sharing && tasks > 1 && team_ != nullptr &&
        team_->try_run(tasks, FunctionRef<int64_t, int>(&on_member)))
      return;
    for (int64_t task = 0; task < tasks; ++task) function(task, scratch_);
  }
  template <class Function>
  void run(int64_t tasks, const Function& function) const {
    run(tasks, true, function);
  }

  /// A loop whose tasks have loops of their own: calls `function(task, workers)`, with `team_size`
  /// of these threads for each.
  template <class Function>
  void run_in_teams(int64_t tasks, int team_size, const Function& function) const {
    const auto on_team = [&](int64_t task, int number, Team* team) {
      const int first = number * team_size;
      function(task, Workers(team, first_thread_ + first, scratch_of(first), scratch_step_));
    };
    const auto on_member = [&](int64_t task, int member) { on_team(task, member, nullptr); };
    if (team_ != nullptr &&
        (team_size == 1 ? team_->try_run(tasks, FunctionRef<int64_t, int>(&on_member))
                        : team_->try_run_in_teams(tasks, team_size,
                                                  FunctionRef<int64_t, int, Team*>(&on_team))))
      return;
    for (int64_t task = 0; task < tasks; ++task) on_member(task, 0);
  }

 private:
  Workers(Team* team, int first_thread, float* scratch, int64_t scratch_step)
      : team_(team != nullptr && team->size() > 1 ? team : nullptr),
        first_thread_(first_thread),
        scratch_(scratch),
        scratch_step_(scratch_step) {}

  float* scratch_of(int member) const { return scratch_ + member * scratch_step_; }

  /// Null for one thread.
  Team* team_;
  int first_thread_;
  float* scratch_;
  int64_t scratch_step_;
};

}  // namespace lockstep::cpu
