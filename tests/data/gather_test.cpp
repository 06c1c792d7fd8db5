#include "data/gather.h"

#include <numeric>

#include "backend/cpu/cpu_device.h"
#include "support/testing.h"

namespace lockstep {
namespace {

constexpr int kWideRow = 5003;

/// Row r counts up from r * kWideRow.
Dataset shuffled_wide_rows(int64_t rows) {
  std::vector<int> values(rows * kWideRow);
  std::iota(values.begin(), values.end(), 0);
  return Dataset::from_arrays(Array(values).reshape({rows, kWideRow})).shuffle(rows);
}

struct CountedThreads : SpareThreads {
  bool share(int64_t count, const Task& task) override {
    tasks += count;
    // The threads of a new device are still awake, unless this one was held up.
    for (int attempt = 0; attempt < 1000; ++attempt) {
      if (make_cpu_device({.threads = 3})->share(count, task)) return true;
    }
    ADD_FAILURE() << "no device lent its threads";
    return false;
  }

  std::atomic<int64_t> tasks = 0;
};

TEST(SpareThreads, CopyEveryRowOfABatchAndOfAStackToItsPlace) {
  constexpr int64_t kBatch = 17;
  const Dataset rows = shuffled_wide_rows(3 * kBatch);
  std::vector<int> expected;
  const ReaderPointer one_by_one = rows.source().open({});
  for (Item item; one_by_one->next(item);) append(expected, item.element().x[0].to_vector<int>());

  const auto threads = std::make_shared<CountedThreads>();
  const ReaderPointer reader = rows.batch(kBatch).source().open({.threads = threads});
  Item batch;
  ASSERT_TRUE(reader->next(batch));
  EXPECT_GT(threads->tasks.exchange(0), 1);
  Picks picks;
  ASSERT_TRUE(reader->pick_rows(2, picks));
  const Array stack = PickedRows{picks.whole->x[0], picks.places}.stacked_under(
      batch.element().x[0], threads.get());
  EXPECT_GT(threads->tasks, 1);
  EXPECT_EQ(stack.to_vector<int>(), expected);
}

TEST(SpareThreads, AreLeftToTheStepsByAReaderInTheBackground) {
  const Dataset batches = shuffled_wide_rows(20).batch(20);
  const auto same = [](const Element& element) { return element; };
  for (const Dataset& data : {batches.prefetch(), batches.map(same, {.threads = 2})}) {
    const auto threads = std::make_shared<CountedThreads>();
    Item batch;
    ASSERT_TRUE(data.source().open({.threads = threads})->next(batch));
    EXPECT_EQ(threads->tasks, 0);
  }
}

}  // namespace
}  // namespace lockstep
