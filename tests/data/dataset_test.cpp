#include <numeric>
#include <thread>

#include "support/testing.h"

namespace lockstep {
namespace {

std::vector<int> up_to(int count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

Dataset numbers(int count) { return Dataset::from_arrays(Array(up_to(count))); }

std::vector<int> drain(Dataset::Iterator iterator) {
  std::vector<int> values;
  for (const Element& element : iterator.take(INT64_MAX))
    append(values, element.x[0].to_vector<int>());
  return values;
}

Generator counting_to(int count) {
  return [count, next = 0]() mutable {
    return next < count ? std::optional(Element{Array::full({}, next++)}) : std::nullopt;
  };
}

TEST(Dataset, StagesGiveTheirElementsAndSizes) {
  EXPECT_THAT(drain(numbers(3).repeat().skip(2).take(5).iterate()), ElementsAre(2, 0, 1, 2, 0));
  EXPECT_THAT(drain(numbers(5).batch(2, {.drop_remainder = true}).repeat(2).iterate()),
              ElementsAre(0, 1, 2, 3, 0, 1, 2, 3));
  EXPECT_EQ(numbers(5).batch(2).size(), 3);
  EXPECT_EQ(numbers(5).repeat().batch(2).size(), Dataset::kInfinite);
  EXPECT_EQ(Dataset::from_generator(counting_to(2)).size(), Dataset::kUnknownSize);
  EXPECT_TRUE(drain(numbers(0).repeat().iterate()).empty());
}

TEST(Dataset, ShufflingDependsOnSeedAndPassAlone) {
  for (const int buffer : {8, 100}) {
    const Dataset shuffled = numbers(50).shuffle(buffer, {.seed = 3});
    EXPECT_THAT(drain(shuffled.iterate(1)), ::testing::UnorderedElementsAreArray(up_to(50)));
    EXPECT_EQ(drain(shuffled.iterate(1)),
              drain(numbers(50).shuffle(buffer, {.seed = 3}).iterate(1)));
    EXPECT_NE(drain(shuffled.iterate(1)), drain(shuffled.iterate(0)));
    EXPECT_NE(drain(shuffled.iterate(1)),
              drain(numbers(50).shuffle(buffer, {.seed = 4}).iterate(1)));
    const Dataset fixed = numbers(50).shuffle(buffer, {.reshuffle_each_iteration = false});
    EXPECT_EQ(drain(fixed.iterate(0)), drain(fixed.iterate(5)));
  }
}

TEST(Dataset, AFullShuffleGivesEveryOrderAlike) {
  std::map<std::vector<int>, int> counts;
  const Dataset shuffled = numbers(3).shuffle(3, {.seed = 1});
  for (int pass = 0; pass < 1200; ++pass) ++counts[drain(shuffled.iterate(pass))];
  EXPECT_EQ(counts.size(), 6);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 200, 50);
}

TEST(Dataset, SkippingEqualsReadingOnRandomPipelines) {
  for (int seed = 0; seed < 60; ++seed) {
    Chooser choose(seed);
    Dataset data = numbers(choose.between(1, 20));
    for (int stage = 0; stage < 4; ++stage) {
      data = choose.among<Dataset>(
          {data.repeat(2), data.shuffle(choose.between(1, 30)), data.skip(1), data.take(25),
           data.prefetch(), data.map([](const Element& e) { return e; }, {choose.between(1, 3)})});
    }
    data = data.batch(choose.between(1, 4), {choose.flip()});
    const int count = choose.between(0, 6);
    Dataset::Iterator reading = data.iterate(2);
    Dataset::Iterator skipping = data.iterate(2);
    EXPECT_EQ(skipping.skip(count), std::ssize(reading.take(count))) << seed;
    EXPECT_EQ(drain(skipping), drain(reading)) << seed;
    EXPECT_EQ(std::ssize(data.iterate().take(INT64_MAX)), data.size()) << seed;
  }
}

TEST(Dataset, AParallelMapKeepsOrderAndDeliversErrorsInTurn) {
  const auto uneven = [](const Element& element) {
    const int value = static_cast<int>(element.x[0].item());
    std::this_thread::sleep_for(std::chrono::microseconds(value % 3 * 300));
    require(value != 40, "forty");
    return element;
  };
  Dataset::Iterator iterator = numbers(50).map(uneven, {.threads = 4}).prefetch().iterate();
  for (int expected = 0; expected < 40; ++expected)
    ASSERT_EQ(iterator.take(1).at(0).x[0].item(), expected);
  EXPECT_EQ(error_of([&] { iterator.next(); }), "forty");
}

TEST(Dataset, TheSpecCostsAOneShotSourceNothing) {
  const Dataset data = Dataset::from_generator(counting_to(5)).batch(2).prefetch();
  EXPECT_EQ(data.element_spec().x[0].shape, Shape{kUnknown});
  EXPECT_THAT(drain(data.iterate()), ElementsAre(0, 1, 2, 3, 4));
  const ArraySpec spec = Dataset::from_arrays(Array::zeros({9, 3}, DType::Float64))
                             .batch(4, {.drop_remainder = true})
                             .element_spec()
                             .x[0];
  EXPECT_EQ(spec.dtype, DType::Float32);
  EXPECT_EQ(spec.shape, (Shape{4, 3}));
}

TEST(Dataset, RefusesDataThatDoesNotLineUp) {
  EXPECT_THAT(error_of([] {
                Dataset::from_arrays(Array::zeros({4, 2}), Array::zeros({3}));
              }),
              AllOf(HasSubstr("x has 4 rows"), HasSubstr("y has 3")));
  const Dataset ragged = numbers(2).map(
      [](const Element& e) { return Element{Array::zeros({e.x[0].to_vector<int>()[0] + 1})}; });
  EXPECT_THAT(error_of([&] { ragged.batch(2).iterate().next(); }),
              HasSubstr("one is float32 (1,), another float32 (2,)"));
}

}  // namespace
}  // namespace lockstep
