#include "core/picked_rows.h"

#include "support/testing.h"

namespace lockstep {
namespace {

TEST(PickedRows, CopyRowsOfEveryLength) {
  const std::vector<int64_t> places = {4, 0, 6, 6, 1, 3};
  for (int64_t length = 0; length < 140; ++length) {
    const Array source = Array::uninitialized({7, length}, DType::UInt8);
    for (int64_t i = 0; i < source.size(); ++i) source.bytes()[i] = static_cast<std::byte>(i % 251);
    std::vector<Array> expected = {source.rows(2, 4)};
    for (const int64_t place : places) expected.push_back(source.rows(place, place + 1));

    const PickedRows picked{source, std::make_shared<const std::vector<int64_t>>(places)};
    const Array stack = concatenate(expected);
    EXPECT_TRUE(are_identical({picked.stacked_under(expected[0])}, {stack})) << length;
    EXPECT_TRUE(are_identical({picked.rows(1, 4)}, {stack.rows(3, 6)})) << length;
  }
}

}  // namespace
}  // namespace lockstep
