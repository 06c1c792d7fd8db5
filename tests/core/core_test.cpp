#include <cmath>

#include "core/random.h"
#include "support/testing.h"

namespace lockstep {
namespace {

TEST(Array, ConvertsOrSaysWhatDoesNotFit) {
  EXPECT_THAT(floats({1.9F, -2, 0}).to_vector<int>(), ElementsAre(1, -2, 0));
  EXPECT_THAT(floats({65504, 1e-7F, 0.1F}).astype(DType::Float16).to_vector(),
              ElementsAre(65504, 0x1p-23F, 0.0999755859375F));
  EXPECT_THAT(floats({1.00390625F, 1.01171875F}).astype(DType::BFloat16).to_vector(),
              ElementsAre(1, 1.015625F));
  EXPECT_THAT(error_of([] { Array(std::vector<int64_t>{int64_t{1} << 40}).astype(DType::Int32); }),
              HasSubstr("1099511627776 does not fit int32"));
  EXPECT_THAT(error_of([] { floats({NAN}).astype(DType::Int32); }), HasSubstr("nan does not fit"));
  EXPECT_THAT(error_of([] { floats({1}).data<double>(); }),
              HasSubstr("holds float32, not float64"));
  EXPECT_THAT(error_of([] { Array::zeros({1 << 30, 1 << 30, 1 << 30}); }), HasSubstr("too large"));
}

TEST(Array, ViewsShareMemory) {
  const Array whole = floats({1, 2, 3, 4, 5, 6}, {3, 2});
  whole.rows(1, 3).row(1).data<float>()[0] = 50;
  whole.clone().data<float>()[0] = 10;
  EXPECT_THAT(whole.to_vector(), ElementsAre(1, 2, 3, 4, 50, 6));
  EXPECT_THAT(error_of([&] { whole.rows(2, 4); }), HasSubstr("has no rows 2 to 4"));
}

// The known answers that Random123 publishes for Threefry-2x32 with 20 rounds.
TEST(Random, IsThreefry) {
  EXPECT_EQ(random_bits(0, 0), 0x99ba4efe6b200159U);
  EXPECT_EQ(random_bits(0x0370734413198a2eU, 0x85a308d3243f6a88U), 0x483df7a0c4923a9cU);
}

TEST(Random, FillsABlockWithTheSameBits) {
  constexpr uint64_t kKey = 0x0370734413198a2eU;
  constexpr uint64_t kFirst = (uint64_t{1} << 32U) - 7;
  RandomBlock bits{};
  fill_random_bits(kKey, kFirst, bits);
  for (size_t i = 0; i < bits.size(); ++i) EXPECT_EQ(bits[i], random_bits(kKey, kFirst + i)) << i;
}

TEST(Config, ReadsWhatPythonWrites) {
  const std::string json =
      R"({"a": [1, 2.5, null, true], "b": "NaN \"\u00e9\\", "c": -Infinity, "d": 1e-07})";
  const Config config = Config::parse(json);
  EXPECT_EQ(config["c"].number(), -INFINITY);
  EXPECT_EQ(config.dump(), json);
  EXPECT_THAT(error_of([&] { config["b"].integer(); }), HasSubstr("expected a whole number"));
  EXPECT_THAT(error_of([] { Config::parse("{\"a\": "); }), HasSubstr("invalid JSON"));
  EXPECT_THAT(error_of([] { Config::parse(std::string(100000, '[')); }),
              HasSubstr("nested deeper"));
}

TEST(Fields, ListEveryProblem) {
  const Config config = Config::parse(
      R"({"units": -1, "use_bias": "yes", "shards": 4, "quantization_config": null})");
  EXPECT_EQ(
      error_of([&] { Fields::read<DenseOptions>(config); }),
      R"(option "units": must be above 0, got -1; option "use_bias": expected true or false, got "yes"; option "shards" is not supported (it is 4))");
  EXPECT_EQ(error_of([] { Dropout({.rate = 1}); }),
            R"(Dropout: option "rate": must be at least 0 and below 1, got 1.0)");
}

}  // namespace
}  // namespace lockstep
