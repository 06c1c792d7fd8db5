#include <gmock/gmock.h>

#include <cstdlib>
#include <numeric>

#include "backend/cpu/threads/thread_pool.h"

namespace lockstep {
namespace {

using cpu::Processors;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// Has hwloc see two sockets, each with two L3 caches over two cores of two hardware threads. As
/// on Linux, the second threads of all cores are numbered last.
class Placement : public ::testing::Test {
 protected:
  Placement() {
    setenv("HWLOC_SYNTHETIC",
           "pack:2 l3:2 core:2 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)", 1);
    std::iota(all.begin(), all.end(), 0);
  }
  ~Placement() override { unsetenv("HWLOC_SYNTHETIC"); }

  Processors all = Processors(16);
};

TEST_F(Placement, KeepsNeighboursUnderOneCache) {
  for (const int threads : {8, 16}) {
    const std::vector<Processors> places = cpu::place_threads(threads, all);
    ASSERT_EQ(count_of(places), threads);
    for (int thread = 0; thread < threads; ++thread) {
      const int core = thread / (threads / 4) * 2;
      EXPECT_THAT(places[thread], ElementsAre(core, core + 8, core + 1, core + 9)) << thread;
    }
  }
}

TEST_F(Placement, KnowsTheCachesOfACore) {
  EXPECT_EQ(cpu::cache_sizes_in_topology().level1, 0);
  setenv("HWLOC_SYNTHETIC", "l2:2(size=2097152) l1d:1(size=65536) core:1 pu:1", 1);
  EXPECT_EQ(cpu::cache_sizes_in_topology().level1, 64 << 10);
  EXPECT_EQ(cpu::cache_sizes_in_topology().level2, 2 << 20);
}

TEST_F(Placement, StaysInsideTheAffinityMask) {
  const Processors first = {1};
  const Processors second = {4, 12, 5};
  EXPECT_THAT(cpu::place_threads(4, {1, 4, 5, 12}), ElementsAre(first, second, second, second));
}

TEST_F(Placement, LeavesAMachineThatItDoesNotFillToTheSystem) {
  EXPECT_THAT(cpu::place_threads(7, all), IsEmpty());
  EXPECT_THAT(cpu::place_threads(4, {0, 1, 2, 3, 4, 5, 6, 7}), IsEmpty());
  EXPECT_THAT(cpu::place_threads(17, all), IsEmpty());
  EXPECT_THAT(cpu::place_threads(4, {0, 1, 8, 9}), IsEmpty());
}

TEST(ThreadPool, BindsItsOwnThreadsAndNeverTheCallers) {
  const Processors allowed = cpu::allowed_processors();
  const std::vector places(2, Processors{allowed.back()});
  cpu::ThreadPool pool(2, places);
  std::vector<Processors> found(2);
  std::atomic<int> begun = 0;
  cpu::Workers(pool).run(2, [&](int64_t task, float* /*scratch*/) {
    found[task] = cpu::allowed_processors();
    for (++begun; begun < 2;) std::this_thread::yield();
  });
  EXPECT_THAT(found, testing::UnorderedElementsAre(allowed, places[1]));
}

}  // namespace
}  // namespace lockstep
