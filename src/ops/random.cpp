#include "ops/random.h"

#include <bit>
#include <cmath>

#include "core/random.h"
#include "ops/families.h"

namespace lockstep {
namespace {

struct TracedWordOps {
  Shape shape;

  static Tensor add(const Tensor& a, const Tensor& b) { return a + b; }
  static Tensor exclusive_or(const Tensor& a, const Tensor& b) { return emit(Op::Xor, {a, b}); }
  Tensor rotate(const Tensor& a, int bits) const {
    return emit(Op::Or, {emit(Op::ShiftLeft, {a, constant(bits)}),
                         emit(Op::ShiftRight, {a, constant(32 - bits)})});
  }
  Tensor constant(int value) const { return full(shape, value, DType::Int32); }
};

Types infer_threefry(const Types& inputs, const Attributes& /*attributes*/) {
  expect_type(expect_alike(inputs, 4), {DType::Int32, inputs[0].shape});
  return {inputs[0]};
}

TensorList decompose_threefry(const TensorList& in, const Attributes& /*attributes*/) {
  Tensor low = in[2];
  Tensor high = in[3];
  threefry(TracedWordOps{in[0].shape()}, in[0], in[1], low, high);
  return {TracedWordOps::exclusive_or(low, high)};
}

// A word is a side, and a distance from that end of (0, 1). The table is indexed by the leading
// bits of that distance as a float, so it is as fine in the tails as in the middle.
constexpr int kGumbelFineBits = 17;
constexpr int kGumbelEntries = (31 << (23 - kGumbelFineBits)) + 2;
constexpr int32_t kBitsOfOne = 0x3f800000;
constexpr double kGumbelUnit = 0x1p-20;

Array gumbel_table() {
  std::vector<int32_t> table;
  for (const bool is_near_one : {false, true}) {
    for (int32_t i = 0; i < kGumbelEntries; ++i) {
      const double gap = std::bit_cast<float>(kBitsOfOne + (i << kGumbelFineBits)) * 0x1p-32;
      const double log_u = is_near_one ? std::log1p(-gap) : std::log(gap);
      table.push_back(static_cast<int32_t>(std::lround(-std::log(-log_u) / kGumbelUnit)));
    }
  }
  return Array(table);
}

}  // namespace

std::vector<OpRules> random_rules() {
  return {{Op::Threefry, "threefry", infer_threefry, all_axes, nullptr, decompose_threefry, nullptr,
           true}};
}

Tensor random_words(const Shape& shape, const Tensor& key0, const Tensor& key1,
                    const Tensor& step) {
  return emit(Op::Threefry, {broadcast_to(key0, shape), broadcast_to(key1, shape),
                             reshape(arange(shape.elements()), shape), broadcast_to(step, shape)});
}

Tensor uniform_from_words(const Tensor& words) {
  const Tensor top_bits = emit(Op::ShiftRight, {words, full(words.shape(), 8, DType::Int32)});
  return cast(top_bits, DType::Float32) * 0x1p-24;
}

Tensor wide_from_words(const Tensor& high, const Tensor& low) {
  return cast(bitwise_and(high, INT32_MAX), DType::Int64) * (int64_t{1} << 32) +
         cast(bitcast(low, DType::UInt32), DType::Int64);
}

Tensor gumbel_from_words(const Tensor& words) {
  static const Array entries = gumbel_table();
  constexpr int kShareBits = 12;
  const Tensor distance = cast(bitwise_or(bitwise_and(words, INT32_MAX), 1), DType::Float32);
  const Tensor bits = bitcast(distance, DType::Int32) - kBitsOfOne;
  const Tensor entry =
      right_shift(bits, kGumbelFineBits) + cast(words < 0, DType::Int32) * kGumbelEntries;
  const Tensor share =
      right_shift(bitwise_and(bits, (1 << kGumbelFineBits) - 1), kGumbelFineBits - kShareBits);
  const Tensor table = emit(Op::Constant, {}, entries);
  const Tensor below = gather(table, entry);
  const Tensor rise = right_shift((gather(table, entry + 1) - below) * share, kShareBits);
  return cast(below + rise, DType::Float32) * kGumbelUnit;
}

}  // namespace lockstep
