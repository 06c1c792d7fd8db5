#include "ops/random.h"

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

}  // namespace

std::vector<OpRules> random_rules() {
  return {{Op::Threefry, "threefry", infer_threefry, nullptr, decompose_threefry, true}};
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

}  // namespace lockstep
