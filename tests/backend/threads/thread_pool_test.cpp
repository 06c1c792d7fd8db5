#include "backend/cpu/threads/thread_pool.h"

#include <gmock/gmock.h>

#include <bit>
#include <future>

namespace lockstep {
namespace {

using ::testing::Each;

TEST(ThreadPool, RunsEachTaskOnce) {
  cpu::ThreadPool pool(4);
  for (int round = 0; round < 2000; ++round) {
    std::vector<int> runs(round % 37);
    cpu::Workers(pool).run(std::ssize(runs),
                           [&](int64_t task, float* /*scratch*/) { ++runs[task]; });
    ASSERT_THAT(runs, Each(1));
  }
}

TEST(ThreadPool, TeamsRunEachInnerTaskOnceInScratchOfTheirOwn) {
  constexpr int kThreads = 7;
  constexpr int kInner = 5;
  cpu::ThreadPool pool(kThreads);
  std::vector<float> scratch(kThreads);
  std::atomic<int> clashes = 0;
  for (int round = 0; round < 200; ++round) {
    const int team_size = 1 + round % kThreads;
    const int64_t tasks = round % 11;
    std::vector<int> runs(tasks * kInner);
    cpu::Workers(pool, scratch.data(), 1)
        .run_in_teams(tasks, team_size, [&](int64_t task, const cpu::Workers& team) {
          EXPECT_EQ(team.threads(), team_size);
          team.run(kInner, [&](int64_t inner, float* own) {
            const auto mark = static_cast<float>(task * kInner + inner);
            *own = mark;
            std::this_thread::yield();
            if (*own != mark) ++clashes;
            ++runs[task * kInner + inner];
          });
        });
    ASSERT_THAT(runs, Each(1));
  }
  EXPECT_EQ(clashes, 0);
}

TEST(ThreadPool, ALoopRunsAloneWhileAnotherHasTheThreads) {
  cpu::ThreadPool pool(3);
  std::vector<int> runs(20);
  cpu::Workers(pool).run(2, [&](int64_t outer, float* /*scratch*/) {
    if (outer > 0) return;
    std::async(std::launch::async, [&] {
      cpu::Workers(pool).run(std::ssize(runs),
                             [&](int64_t task, float* /*scratch*/) { ++runs[task]; });
    }).get();
  });
  EXPECT_THAT(runs, Each(1));
}

TEST(FlushDenormals, ZeroesInputsAndResultsUntilItEnds) {
  const auto product_bits = [](float a, float b) {
    const volatile float left = a;
    const volatile float right = b;
    const volatile float product = left * right;
    return std::bit_cast<uint32_t>(float{product});
  };
  {
    const cpu::FlushDenormals flush;
    EXPECT_EQ(product_bits(0x1p-130F, 0x1p30F), 0);
    EXPECT_EQ(product_bits(0x1p-100F, 0x1p-30F), 0);
  }
  EXPECT_EQ(product_bits(0x1p-130F, 0x1p30F), std::bit_cast<uint32_t>(0x1p-100F));
  EXPECT_EQ(product_bits(0x1p-100F, 0x1p-30F), std::bit_cast<uint32_t>(0x1p-130F));
}

}  // namespace
}  // namespace lockstep
