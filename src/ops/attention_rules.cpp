#include "graph/autodiff.h"
#include "ops/attention.h"
#include "ops/families.h"
#include "ops/random.h"

namespace lockstep {
namespace {

/// Each axis but the last may also have size 1.
void expect_spread(const Type& type, DType dtype, const Shape& shape) {
  bool fits = type.dtype == dtype && type.shape.rank() == shape.rank();
  for (int axis = 0; fits && axis < shape.rank(); ++axis)
    fits = type.shape[axis] == shape[axis] || (type.shape[axis] == 1 && axis + 1 < shape.rank());
  require(fits, "expected an operand that broadcasts to {}, got {}", Type{dtype, shape}, type);
}

Types infer_attention(const Types& in, const Attributes& attributes) {
  const auto& spec = std::get<AttentionSpec>(attributes);
  const AttentionInput place(spec);
  expect_operands(in, place.result);
  expect_floats({in[0], in[1], in[2]});
  const auto& [query, key, value] = std::tie(in[0].shape, in[1].shape, in[2].shape);
  require(query.rank() == 4 && key.rank() == 4 && value.rank() == 4 && query[0] == key[0] &&
              query[3] == key[3] && key.axes(0, 3) == value.axes(0, 3) && key[2] > 0 &&
              query[2] % key[2] == 0 && spec.bounds <= kMostAttentionBounds,
          "a query of {}, a key of {} and a value of {} do not fit", query, key, value);
  for (int bound = 0; bound < spec.bounds; ++bound) {
    expect_spread(in[AttentionInput::limits(bound)], DType::Int32, query.axes(0, 2));
    expect_spread(in[AttentionInput::levels(bound)], DType::Int32, key.axes(0, 2));
  }
  const DType wide = accumulator_of(in[0].dtype);
  if (place.mask >= 0) expect_spread(in[place.mask], DType::Bool, scores_of(query, key));
  if (place.bias >= 0) expect_spread(in[place.bias], wide, scores_of(query, key));
  if (place.seed >= 0) {
    expect_type(in[place.seed], {DType::Int32, {3}});
    expect_type(in[place.rows], {DType::Int32, {query[0]}});
  }
  return {{in[0].dtype, query.with(3, value[3])}, {wide, query.with(3, 2)}};
}

Types infer_attention_grad(const Types& in, const Attributes& attributes) {
  const auto& spec = std::get<AttentionSpec>(attributes);
  const AttentionInput place(spec);
  expect_operands(in, place.cotangent + 1);
  const Types forward = infer_attention({in.begin(), in.begin() + place.result}, attributes);
  expect_type(in[place.result], forward[0]);
  expect_type(in[place.statistics], forward[1]);
  expect_type(in[place.cotangent], forward[0]);
  Types outputs = {in[0], in[1], in[2]};
  if (spec.has_bias_gradient)
    outputs.push_back({forward[1].dtype, scores_of(in[0].shape, in[1].shape)});
  return outputs;
}

AxisRule attention_axes(const Signature& s) {
  const int seed = AttentionInput(s.get<AttentionSpec>()).seed;
  std::vector<int> shared;
  for (int i = 0; i < count_of(s.inputs); ++i) {
    if (i == seed || s.inputs[i].shape[0] != s.inputs[0].shape[0]) shared.push_back(i);
  }
  return {batch_axis(s, shared)};
}

/// A weight's counter is its index in the whole batch, in 32 bits.
Tensor kept_weights(const Shape& shape, const Tensor& seed, const Tensor& rows, double rate) {
  const int64_t lines = shape[1] * shape[2];
  const Tensor first = (expand_dims(rows, 1) * lines + arange(lines)) * shape[3];
  const auto word = [&](int i) {
    return broadcast_to(reshape(slice(seed, 0, i, i + 1), {}), shape);
  };
  const Tensor counters = reshape(first, shape.with(3, 1)) + arange(shape[3]);
  return uniform_from_words(emit(Op::Threefry, {word(0), word(1), counters, word(2)})) >= rate;
}

TensorList decompose_attention(const TensorList& in, const Attributes& attributes) {
  const auto& spec = std::get<AttentionSpec>(attributes);
  const AttentionInput place(spec);
  const DType dtype = in[0].dtype();
  const DType wide = accumulator_of(dtype);
  const Shape shape = scores_of(in[0].shape(), in[1].shape());
  const Axes heads_first = {0, 2, 1, 3};
  // The heads of a group are more rows of one product, so no key is copied for them.
  const auto multiply = [&](const Tensor& rows, const Tensor& shared, bool is_transposed) {
    const Tensor grouped = reshape(rows, {shape[0], shared.dim(2), -1, rows.dim(3)});
    return reshape(emit(Op::MatMul, {grouped, transpose(shared, heads_first)},
                        MatMulSpec{false, is_transposed}),
                   shape.with(3, -1));
  };
  Tensor scores =
      multiply(transpose(cast(in[0], wide) * spec.scale, heads_first), cast(in[1], wide), true);
  Tensor seen = seen_pairs(in, spec);
  if (spec.has_bias) scores = scores + in[place.bias];
  if (spec.has_bias && !spec.averages) {
    const Tensor is_above = logical_not(scores <= kHiddenScore);
    seen = seen.defined() ? logical_and(seen, is_above) : is_above;
  }
  if (seen.defined()) scores = where(seen, scores, kHiddenScore);
  Tensor weights = softmax(scores);
  const Tensor largest = max(scores, {3}, true);
  Tensor inverse = 1 / sum(exp(scores - largest), {3}, true);
  if (seen.defined() && !spec.averages) {
    weights = where(seen, weights, 0);
    inverse = where(largest <= kHiddenScore, 0, inverse);
  }
  if (spec.dropout > 0)
    weights = where(kept_weights(shape, in[place.seed], in[place.rows], spec.dropout), weights, 0);
  return {transpose(multiply(cast(weights * spec.gain, dtype), in[2], false), heads_first),
          transpose(concatenate({largest, inverse}, 3), heads_first)};
}

// It computes the weights again. `simplify` then finds that the forward pass has them.
TensorList decompose_attention_grad(const TensorList& in, const Attributes& attributes) {
  const auto& spec = std::get<AttentionSpec>(attributes);
  const AttentionInput place(spec);
  TensorList operands = sublist(in, 0, place.result);
  std::vector<bool> wanted(operands.size());
  std::fill_n(wanted.begin(), 3, true);
  if (spec.has_bias_gradient) {
    operands[place.bias] = broadcast_to(in[place.bias], scores_of(in[0].shape(), in[1].shape()));
    wanted[place.bias] = true;
  }
  const auto forward = [&](const TensorList& leaves) {
    return TensorList{decompose_attention(leaves, attributes)[0]};
  };
  const TensorList parts = pull_back(forward, operands, {in[place.cotangent]}, wanted);
  return joined({sublist(parts, 0, 3),
                 spec.has_bias_gradient ? TensorList{parts[place.bias]} : TensorList()});
}

// Only Op::AttentionGrad reads the statistics, and its own gradient does not pass through them.
TensorList attention_gradient(const Backward& b) {
  AttentionSpec spec = b.node.get<AttentionSpec>();
  const int bias = AttentionInput(spec).bias;
  spec.has_bias_gradient = bias >= 0 && b.wanted[bias];
  const TensorList found =
      emit_many(Op::AttentionGrad, joined({b.inputs, b.outputs, {b.dy()}}), spec);
  TensorList parts = sublist(found, 0, 3);
  if (!spec.has_bias_gradient) return parts;
  Axes spread;
  for (int axis = 0; axis < 3; ++axis) {
    if (b.inputs[bias].dim(axis) != found[3].dim(axis)) spread.push_back(axis);
  }
  parts.resize(bias + 1);
  parts[bias] = spread.empty() ? found[3] : sum(found[3], spread, true);
  return parts;
}

}  // namespace

AttentionInput::AttentionInput(const AttentionSpec& spec) : result(limits(spec.bounds)) {
  if (spec.has_mask) mask = result++;
  if (spec.has_bias) bias = result++;
  if (spec.dropout > 0) {
    seed = result++;
    rows = result++;
  }
  statistics = result + 1;
  cotangent = result + 2;
}

Tensor seen_pairs(const TensorList& in, const AttentionSpec& spec) {
  Tensor seen = spec.has_mask ? in[AttentionInput(spec).mask] : Tensor();
  for (int bound = 0; bound < spec.bounds; ++bound) {
    const Tensor& limits = in[AttentionInput::limits(bound)];
    const Tensor& levels = in[AttentionInput::levels(bound)];
    const Tensor within =
        reshape(levels, {levels.dim(0), 1, 1, -1}) <= reshape(limits, {limits.dim(0), 1, -1, 1});
    seen = seen.defined() ? logical_and(seen, within) : within;
  }
  return seen;
}

std::vector<OpRules> attention_rules() {
  return {{Op::Attention, "attention", infer_attention, attention_axes, attention_gradient,
           decompose_attention},
          {Op::AttentionGrad, "attention_grad", infer_attention_grad, attention_axes, nullptr,
           decompose_attention_grad}};
}

}  // namespace lockstep
