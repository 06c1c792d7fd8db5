#include "ops/lstm.h"

#include "ops/families.h"

namespace lockstep {
namespace {

struct LstmTypes {
  explicit LstmTypes(const Type& of_gates) : gates(of_gates) {
    const Shape& shape = gates.shape;
    expect_floats({gates});
    require(shape.rank() == 3 && shape[2] % 4 == 0, "expected (batch, time, 4 * units), got {}",
            shape);
    const int64_t units = shape[2] / 4;
    sequence = {gates.dtype, shape.with(2, units)};
    state = {gates.dtype, {shape[0], units}};
    recurrent = {gates.dtype, {units, 4 * units}};
    mask = {DType::Bool, shape.axes(0, 2)};
  }

  Type gates, sequence, state, recurrent, mask;
};

void expect_types(const Types& actual, const Types& expected) {
  expect_operands(actual, count_of(expected));
  for (size_t i = 0; i < actual.size(); ++i) expect_type(actual[i], expected[i]);
}

Types infer_lstm(const Types& inputs, const Attributes& /*attributes*/) {
  const LstmTypes t(inputs.at(0));
  Types expected = {t.gates, t.recurrent, t.state, t.state};
  if (inputs.size() > LstmInput::kMask) expected.push_back(t.mask);
  expect_types(inputs, expected);
  return {t.sequence, t.state, t.state, t.sequence, t.sequence, t.gates};
}

Types infer_lstm_grad(const Types& inputs, const Attributes& /*attributes*/) {
  const LstmTypes t(inputs.at(0));
  const LstmGradInput optional(inputs);
  Types expected = {t.gates, t.sequence, t.recurrent, t.state, t.state};
  if (optional.sequence >= 0) expected.push_back(t.sequence);
  if (optional.mask >= 0) expected.push_back(t.mask);
  expect_types(inputs, expected);
  return {t.gates, t.state, t.state};
}

TensorList swap_batch_and_time(TensorList sequences) {
  for (Tensor& sequence : sequences) sequence = moveaxis(sequence, 0, 1);
  return sequences;
}

Tensor if_unmasked(const Tensor& mask, const Tensor& fresh, const Operand& kept) {
  return mask.defined() ? where(expand_dims(mask, 1), fresh, kept) : fresh;
}

TensorList decompose_lstm(const TensorList& in, const Attributes& /*attributes*/) {
  const auto step = [&](const TensorList& state, const TensorList& items) {
    const Tensor mask = items.size() > 1 ? items[1] : Tensor();
    const TensorList z = split(items[0] + matmul(state[0], in[LstmInput::kRecurrent]), 4, 1);
    const TensorList gates = {sigmoid(z[0]), sigmoid(z[1]), tanh(z[2]), sigmoid(z[3])};
    const Tensor c = gates[1] * state[1] + gates[0] * gates[2];
    const Tensor h = if_unmasked(mask, gates[3] * tanh(c), state[0]);
    return ScanResult{{h, if_unmasked(mask, c, state[1])},
                      {h, state[0], state[1], concatenate(gates, 1)}};
  };
  const TensorList sequences = joined({{in[LstmInput::kProjected]}, sublist(in, LstmInput::kMask)});
  const ScanResult run =
      scan(step, sublist(in, LstmInput::kFirstH, 2), swap_batch_and_time(sequences));
  const TensorList outputs = swap_batch_and_time(run.outputs);
  return joined({{outputs[0]}, run.carry, sublist(outputs, 1)});
}

TensorList decompose_lstm_grad(const TensorList& in, const Attributes& /*attributes*/) {
  Types types;
  for (const Tensor& input : in) types.push_back(Trace::type_of(input));
  const LstmGradInput optional(types);
  // Once, where each step's product would otherwise transpose it again.
  const Tensor turned = moveaxis(in[LstmGradInput::kRecurrent], 0, 1);
  const auto step = [&](const TensorList& after, const TensorList& items) {
    const Tensor mask = optional.mask >= 0 ? items.back() : Tensor();
    const TensorList gates = split(items[0], 4, 1);
    const auto& [i, f, g, o] = std::tie(gates[0], gates[1], gates[2], gates[3]);
    const Tensor& c_before = items[1];
    const Tensor dh = optional.sequence >= 0 ? after[0] + items[2] : after[0];
    const Tensor squashed = tanh(f * c_before + i * g);
    const Tensor dc = after[1] + dh * o * (1 - square(squashed));
    const Tensor dz = concatenate({dc * g * i * (1 - i), dc * c_before * f * (1 - f),
                                   dc * i * (1 - square(g)), dh * squashed * o * (1 - o)},
                                  1);
    const Tensor dh_before = matmul(dz, turned);
    return ScanResult{{if_unmasked(mask, dh_before, dh), if_unmasked(mask, dc * f, after[1])},
                      {if_unmasked(mask, dz, 0)}};
  };
  const TensorList sequences = joined({sublist(in, 0, 2), sublist(in, LstmGradInput::kOptional)});
  const ScanResult run =
      scan(step, sublist(in, LstmGradInput::kLastH, 2), swap_batch_and_time(sequences), true);
  return joined({swap_batch_and_time(run.outputs), run.carry});
}

}  // namespace

LstmGradInput::LstmGradInput(const Types& inputs) {
  for (int i = kOptional; i < count_of(inputs); ++i)
    (inputs[i].dtype == DType::Bool ? mask : sequence) = i;
}

std::vector<OpRules> lstm_rules() {
  return {{Op::Lstm, "lstm", infer_lstm,
           [](const Signature& s) { return AxisRule{batch_axis(s, {LstmInput::kRecurrent})}; },
           nullptr, decompose_lstm},
          {Op::LstmGrad, "lstm_grad", infer_lstm_grad,
           [](const Signature& s) { return AxisRule{batch_axis(s, {LstmGradInput::kRecurrent})}; },
           nullptr, decompose_lstm_grad}};
}

}  // namespace lockstep
