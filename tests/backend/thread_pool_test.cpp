#include "backend/cpu/thread_pool.h"

#include <future>
#include <utility>

#include "support/testing.h"

namespace lockstep {
namespace {

TEST(ThreadPool, TellsEachThreadItsFirstTaskOfAJob) {
  for (const int threads : {1, 4}) {
    cpu::ThreadPool pool(threads);
    std::vector<int> last_job(threads, -1);
    std::atomic<int> mistakes = 0;
    for (int job = 0; job < 2000; ++job) {
      cpu::Workers(pool).run(job % 13, [&](int64_t task, float* /*scratch*/, bool is_first) {
        if (task % 3 == 0) std::this_thread::yield();
        const int before = std::exchange(last_job[cpu::ThreadPool::current_thread()], job);
        if (is_first != (before != job)) ++mistakes;
      });
    }
    EXPECT_EQ(mistakes, 0) << threads;
  }
}

TEST(ThreadPool, DoesEachChoreOnce) {
  cpu::ThreadPool pool(4);
  for (int round = 0; round < 2000; ++round) {
    std::vector<int> runs(round % 37);
    const auto chore = [&](int64_t number) { ++runs[number]; };
    pool.post_chores(std::ssize(runs), chore);
    pool.run(round % 5, [](int64_t /*task*/, float* /*scratch*/) {});
    pool.finish_chores();
    ASSERT_THAT(runs, ::testing::Each(1));
  }
}

TEST(ThreadPool, CountsOnlyTheChoresBeforeAnUnfinishedOne) {
  cpu::ThreadPool pool(4);
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::atomic<bool>> ended(1 + round % 37);
    const auto chore = [&](int64_t number) {
      if (number % 3 == 0) std::this_thread::yield();
      ended[number] = true;
    };
    pool.post_chores(std::ssize(ended), chore);
    pool.wake_for_chores();
    const int64_t wanted = round % std::ssize(ended);
    const int64_t found = pool.finish_chores(wanted);
    EXPECT_GE(found, wanted);
    EXPECT_EQ(std::count(ended.begin(), ended.begin() + found, true), found);
    ASSERT_EQ(pool.finish_chores(), std::ssize(ended));
  }
}

TEST(ThreadPool, WakesASleepingThreadForChores) {
  cpu::ThreadPool pool(2);
  for (int round = 0; round < 20; ++round) {
    while (pool.is_awake()) std::this_thread::yield();
    std::promise<int> thread;
    std::future<int> doer = thread.get_future();
    const auto chore = [&](int64_t /*number*/) {
      thread.set_value(cpu::ThreadPool::current_thread());
    };
    pool.post_chores(1, chore);
    pool.wake_for_chores();
    doer.wait_for(std::chrono::seconds(60));
    pool.finish_chores();
    ASSERT_EQ(doer.get(), 1);
  }
}

TEST(ThreadPool, RunsEachTaskOnce) {
  cpu::ThreadPool pool(4);
  for (int round = 0; round < 2000; ++round) {
    std::vector<int> runs(round % 37);
    pool.run(std::ssize(runs), [&](int64_t task, float* /*scratch*/) { ++runs[task]; });
    ASSERT_THAT(runs, ::testing::Each(1));
  }
}

}  // namespace
}  // namespace lockstep
