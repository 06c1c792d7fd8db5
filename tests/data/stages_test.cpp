#include <numeric>

#include "data/order.h"
#include "support/testing.h"

namespace lockstep {
namespace {

using Batches = std::vector<std::vector<int>>;

Dataset series(int count, int first = 0) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return Dataset::from_arrays(Array(values));
}

int first_value(const Element& element) { return element.x[0].to_vector<int>().at(0); }

/// The values of each element that is left: x, then y.
Batches values_in(Reader& reader) {
  Batches all;
  for (Item item; reader.next(item);) {
    std::vector<int>& values = all.emplace_back();
    item.element().for_each([&](const Array& array) { append(values, array.to_vector<int>()); });
  }
  return all;
}

Batches values_in(const Dataset& data, const Pass& pass = {}) {
  return values_in(*source_of(data).open(pass));
}

Generator counting(int64_t first, int64_t last, int* calls = nullptr) {
  return [=]() mutable {
    if (calls != nullptr) ++*calls;
    if (first >= last) return std::optional<Element>();
    return std::optional(Element{Array::full({}, static_cast<double>(first++), DType::Int32)});
  };
}

/// Sequences of these lengths, each filled with its length.
Dataset sequences(const std::vector<int>& lengths) {
  return Dataset::from_arrays(Array(lengths)).map([](const Element& element) {
    return Element{Array::full({first_value(element)}, first_value(element)), element.x};
  });
}

Recipe recipe_for(const Dataset& data) {
  Recipe recipe;
  source_of(data).describe(recipe);
  return recipe;
}

TEST(Stages, FilterShardZipAndInterleave) {
  const auto is_odd = [](const Element& element) { return first_value(element) % 2 == 1; };
  EXPECT_EQ(values_in(series(6).filter(is_odd)), (Batches{{1}, {3}, {5}}));
  EXPECT_EQ(values_in(series(8).shard(3, 1)), (Batches{{1}, {4}, {7}}));
  const Dataset zipped = Dataset::zip(
      {.x = Group<Dataset>::named({{"a", series(3)}, {"b", series(9, 10)}}), .y = series(2, 20)});
  EXPECT_EQ(values_in(zipped), (Batches{{0, 10, 20}, {1, 11, 21}}));
  EXPECT_THAT(zipped.element_spec().x.names(), ElementsAre("a", "b"));
  // As tf.data's interleave orders them.
  const Dataset mixed = Dataset::interleave({series(3), series(5, 10), series(2, 20)},
                                            {.cycle_length = 2, .block_length = 2});
  EXPECT_EQ(values_in(mixed.batch(99)), (Batches{{0, 1, 10, 11, 2, 12, 13, 20, 21, 14}}));
}

TEST(Stages, WindowsSlideAndTakeTheirTargets) {
  EXPECT_EQ(values_in(series(8).window(2, {.shift = 3, .stride = 2, .horizon = 1})),
            (Batches{{0, 2, 3}, {3, 5, 6}}));
  const Dataset labelled = Dataset::zip({.x = series(3), .y = series(3, 10)});
  EXPECT_EQ(values_in(labelled.window(2)), (Batches{{0, 1, 11}, {1, 2, 12}}));
  EXPECT_EQ(values_in(labelled.window(3, {.horizon = {}})), (Batches{{0, 1, 2, 10, 11, 12}}));
  EXPECT_THAT(values_in(labelled.window(2).shuffle(9)),
              ::testing::UnorderedElementsAreArray(values_in(labelled.window(2))));
}

TEST(Stages, PaddingAndBuckets) {
  EXPECT_EQ(values_in(sequences({1, 3, 2}).padded_batch(2, {.value = -1, .multiple = 2})),
            (Batches{{1, -1, -1, -1, 3, 3, 3, -1, 1, 3}, {2, 2, 2}}));
  EXPECT_EQ(values_in(sequences({1, 3, 5, 2, 4}).bucket_by_length({2, 4}, 2)),
            (Batches{{1, 0, 2, 2, 1, 2}, {3, 3, 3, 0, 4, 4, 4, 4, 3, 4}, {5, 5, 5, 5, 5, 5}}));
  const Dataset grids = series(2, 1).map([](const Element& element) {
    return Element{Array::full({3 - first_value(element), first_value(element)}, 7)};
  });
  EXPECT_EQ(values_in(grids.padded_batch(2)), (Batches{{7, 0, 7, 0, 7, 7, 0, 0}}));
}

TEST(Stages, ACacheReadsEachElementOnceEvenFromAOneShotSource) {
  int calls = 0;
  const Dataset cached = Dataset::from_generator(counting(0, 3, &calls)).cache();
  EXPECT_EQ(cached.iterate().skip(2), 2);
  for (const uint64_t pass : {1, 2}) EXPECT_EQ(values_in(cached, {pass}), (Batches{{0}, {1}, {2}}));
  EXPECT_EQ(calls, 4);
}

Dataset random_source(Chooser& choose) {
  const int count = choose.between(0, 40);
  if (choose.flip()) return series(count, choose.between(0, 99));
  if (choose.flip()) return Dataset::from_generator([=] { return counting(0, count); });
  return Dataset::from_generator([=](uint64_t pass, int64_t position) {
    return counting(position, count + static_cast<int64_t>(pass % 3));
  });
}

Dataset random_pipeline(Chooser& choose, int depth) {
  if (depth == 0) return random_source(choose);
  const Dataset data = random_pipeline(choose, depth - 1);
  const int n = choose.between(1, 4);
  const auto digest = [](const Element& element) {
    int sum = 0;
    element.for_each([&](const Array& array) {
      for (const int value : array.to_vector<int>()) sum = (sum * 31 + value) % 1009;
    });
    return Element{Array::full({}, sum, DType::Int32)};
  };
  switch (choose.between(0, 12)) {
    case 0: return data.repeat(n);
    case 1: return data.shuffle(n, {.seed = 1});
    case 2: return data.shuffle(choose.between(1, 60), {2, choose.flip()});
    case 3: return data.skip(n).take(choose.between(0, 50));
    case 4: return data.shard(n, choose.between(0, n - 1));
    case 5: return data.cache();
    case 6: return data.filter([](const Element& e) { return first_value(e) % 3 != 0; });
    case 7: return data.window(n, {choose.between(1, 6), choose.between(1, 2), 1}).map(digest);
    case 8: return Dataset::zip({.x = data, .y = random_pipeline(choose, 1)}).map(digest);
    case 9:
      return Dataset::interleave({data, random_source(choose), random_pipeline(choose, 1)},
                                 {choose.between(0, 2), n, ShuffleOptions{.seed = 3}});
    case 10: return data.window(1).padded_batch(n, {.drop_remainder = choose.flip()}).map(digest);
    case 11: return data.window(1).bucket_by_length({1}, n).map(digest);
    default: return data.prefetch(n);
  }
}

TEST(Stages, SkippingEqualsDroppingWhereverItIsDone) {
  for (int seed = 0; seed < 1500; ++seed) {
    // Twins, so that a cache is still empty when it is skipped.
    const auto make = [&] {
      Chooser choose(seed);
      const Dataset rows = random_pipeline(choose, choose.between(1, 4));
      return choose.flip() ? rows : rows.batch(choose.between(1, 5), {choose.flip()});
    };
    Chooser choose(-seed);
    const Pass pass{static_cast<uint64_t>(choose.between(0, 2)), false,
                    choose.flip() ? ReplicaLayout{} : ReplicaLayout{2, 1, choose.between(0, 1)}};
    Batches expected = values_in(make(), pass);
    if (make().size() >= 0) {
      ASSERT_EQ(make().size(), std::ssize(expected)) << seed;
    }
    const ReaderPointer reader = source_of(make()).open(pass);
    for (int round = 0; round < 2; ++round) {
      const int count = choose.between(0, count_of(expected) + 1);
      const int64_t passed = reader->skip(count);
      ASSERT_EQ(passed, std::min(count, count_of(expected))) << seed;
      expected.erase(expected.begin(), expected.begin() + passed);
      Item item;
      ASSERT_EQ(reader->next(item), !expected.empty()) << seed;
      if (expected.empty()) continue;
      ASSERT_EQ(first_value(item.element()), expected[0][0]) << seed;
      expected.erase(expected.begin());
    }
    ASSERT_EQ(values_in(*reader), expected) << seed;
  }
}

TEST(Stages, ALateSkipReadsLittleMoreThanTheShuffleBuffer) {
  int calls = 0;
  const Dataset data = series(100'000).map([&](const Element& element) {
    ++calls;
    return element;
  });
  Dataset::Iterator iterator = data.shuffle(50).batch(10).repeat().iterate();
  EXPECT_EQ(iterator.skip(1'000'009'000), 1'000'009'000);
  EXPECT_LT(calls, 200);

  calls = 0;
  iterator = Dataset::from_generator([&](uint64_t /*pass*/, int64_t position) {
               return counting(position, 1'000'000, &calls);
             }).iterate();
  iterator.skip(900'000);
  EXPECT_EQ(first_value(iterator.take(1).at(0)), 900'000);
  EXPECT_EQ(calls, 2);
}

TEST(Stages, HostsReadTheirOwnRowsOfEachBatch) {
  int calls = 0;
  const Dataset rows = series(7).map([&](const Element& element) {
    ++calls;
    return element;
  });
  const auto same = [](const Element& batch) { return batch; };
  const Dataset batches = rows.batch(4).map(same, {.rowwise = true});
  EXPECT_EQ(values_in(batches, {.layout = {2, 1, 1}}), (Batches{{2, 3}, {6, 6}}));
  EXPECT_EQ(calls, 3);
  EXPECT_EQ(values_in(Dataset::from_generator(counting(0, 7)).batch(4), {.layout = {2, 1, 0}}),
            (Batches{{0, 1}, {4, 5}}));
}

TEST(Stages, ALongOrderHasEveryRowOnceAndMixesWell) {
  constexpr int kCount = 600'001;
  const Permutation order(kCount, 5);
  std::vector<bool> seen(kCount);
  int rises = 0;
  double early_sum = 0;
  for (int64_t i = 0, before = 0; i < kCount; ++i) {
    const int64_t row = order[i];
    seen.at(row) = true;
    rises += row > std::exchange(before, row) ? 1 : 0;
    if (i < 10'000) early_sum += static_cast<double>(row);
  }
  EXPECT_FALSE(contains(seen, false));
  // Four standard deviations of a random order.
  EXPECT_NEAR(rises, kCount / 2.0, 900);
  EXPECT_NEAR(early_sum / 10'000 / kCount, 0.5, 0.012);
}

TEST(Stages, ARecipeNamesWhatDecidesTheOrder) {
  const Dataset plain = series(9).shuffle(4, {.seed = 7}).batch(2);
  EXPECT_THAT(recipe_for(plain).stages, ElementsAre(HasSubstr("arrays of 9 rows () int32, digest"),
                                                    "shuffle of 4, seed 7", "batch of 2"));
  EXPECT_EQ(recipe_for(plain.prefetch()).stages, recipe_for(plain).stages);
  EXPECT_NE(recipe_for(series(9, 1)).stages, recipe_for(series(9)).stages);
  EXPECT_EQ(recipe_for(series(9).shard(2, 0).per_host()).stages,
            recipe_for(series(9).shard(2, 1).per_host()).stages);
  EXPECT_FALSE(recipe_for(plain).replays);
  EXPECT_TRUE(recipe_for(plain.filter([](const Element&) { return true; })).replays);
  EXPECT_TRUE(recipe_for(Dataset::from_generator(counting(0, 1))).one_shot);

  const Dataset first = series(50).shuffle(50);
  const Dataset second = series(50).shuffle(50);
  EXPECT_NE(values_in(first), values_in(second));
  *recipe_for(second).drawn_keys.at(0) = recipe_for(first).drawn_keys.at(0)->load();
  EXPECT_EQ(values_in(first), values_in(second));
}

}  // namespace
}  // namespace lockstep
