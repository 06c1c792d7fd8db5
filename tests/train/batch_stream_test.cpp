#include "train/batch_stream.h"

#include <numeric>

#include "support/testing.h"

namespace lockstep {
namespace {

Dataset counted_rows(int count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return Dataset::from_arrays(Array(values));
}

BatchStream stream_of(const Dataset& batches) {
  return {batches, {}, std::make_shared<HostExchange>(Strategy::on("cpu"))};
}

TEST(BatchStream, PicksTheWholeBatchesBeforeASmallerOne) {
  BatchStream stream = stream_of(counted_rows(14).batch(4));
  ASSERT_TRUE(stream.has_next());
  const BatchGroup whole = stream.take(10);
  EXPECT_FALSE(whole.later.empty());
  ASSERT_EQ(whole.count(), 3);
  EXPECT_EQ(whole.end_position, 3);
  EXPECT_THAT(whole.batch(2).x[0].to_vector<int>(), ::testing::ElementsAre(8, 9, 10, 11));
  ASSERT_TRUE(stream.has_next());
  const BatchGroup last = stream.take(10);
  ASSERT_EQ(last.count(), 1);
  EXPECT_THAT(last.batch(0).x[0].to_vector<int>(), ::testing::ElementsAre(12, 13));
  EXPECT_FALSE(stream.has_next());
}

TEST(BatchStream, AGroupRunsOnIntoTheNextRound) {
  for (const Dataset& batches :
       {counted_rows(12).batch(4).repeat(), counted_rows(12).repeat().batch(4)}) {
    BatchStream stream = stream_of(batches);
    ASSERT_TRUE(stream.has_next());
    const BatchGroup group = stream.take(5);
    ASSERT_EQ(group.count(), 5);
    EXPECT_THAT(group.batch(4).x[0].to_vector<int>(), ::testing::ElementsAre(4, 5, 6, 7));
  }
}

}  // namespace
}  // namespace lockstep
