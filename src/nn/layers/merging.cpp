#include "nn/activations.h"
#include "nn/layers/built_in.h"

namespace lockstep {
namespace {

template <class Options>
class MergeLayer : public Configured<Options> {
 public:
  using Function = Tensor (*)(const std::vector<Tensor>& inputs, const Options& options);

  MergeLayer(const std::string& class_name, const Options& options, Function function)
      : Configured<Options>(class_name, options), function_(function) {}

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    return function_(inputs.items(), this->options_);
  }

 private:
  Function function_;
};

void expect_pair(const std::vector<Tensor>& inputs) {
  require(inputs.size() == 2, "expected a list of 2 inputs, got {}", inputs.size());
}

bool has_mask(const Tensor& x) { return x.mask().defined(); }

/// The mask with an axis for the features, and true where there is none.
Tensor valid_features(const Tensor& x) {
  if (!has_mask(x)) return full({}, 1, DType::Bool);
  return cast(x.mask().rank() < x.rank() ? expand_dims(x.mask(), -1) : x.mask(), DType::Bool);
}

/// Combines the inputs from the left. Those of lower rank get new axes after the batch. A position
/// is valid if it is in any input.
template <class Combine>
Tensor fold_inputs(const std::vector<Tensor>& inputs, const Combine& combine) {
  int rank = 0;
  for (const Tensor& x : inputs) rank = std::max(rank, x.rank());
  Tensor result;
  for (Tensor x : inputs) {
    while (x.rank() < rank) x = expand_dims(x, 1);
    if (!result.defined()) {
      result = x;
      continue;
    }
    const Tensor y = combine(result, x);
    const bool both_masked = has_mask(result) && has_mask(x);
    result = y.with_mask(both_masked ? logical_or(result.mask(), x.mask()) : Tensor());
  }
  return result;
}

Tensor merge_by_sum(const std::vector<Tensor>& inputs, const NameOptions& /*options*/) {
  return fold_inputs(inputs, [](const Tensor& a, const Tensor& b) { return a + b; });
}

Tensor merge_by_difference(const std::vector<Tensor>& inputs, const NameOptions& /*options*/) {
  expect_pair(inputs);
  return fold_inputs(inputs, [](const Tensor& a, const Tensor& b) { return a - b; });
}

Tensor merge_by_average(const std::vector<Tensor>& inputs, const NameOptions& options) {
  const Tensor total = merge_by_sum(inputs, options);
  return (total / inputs.size()).with_mask(total.mask());
}

/// Masked values are left out of the product, which is 0 where all are.
Tensor merge_by_product(const std::vector<Tensor>& inputs, const NameOptions& /*options*/) {
  const auto masked_as = [](const Tensor& x, double value) {
    return has_mask(x) ? where(valid_features(x), x, value) : x;
  };
  const Tensor product = fold_inputs(
      inputs, [&](const Tensor& a, const Tensor& b) { return masked_as(a, 1) * masked_as(b, 1); });
  return masked_as(product, 0).with_mask(product.mask());
}

/// A masked value gives way to the other.
template <auto kChoose>
Tensor merge_by_choice(const std::vector<Tensor>& inputs, const NameOptions& /*options*/) {
  return fold_inputs(inputs, [](const Tensor& a, const Tensor& b) {
    const Tensor second = has_mask(b) ? where(valid_features(b), b, a) : b;
    return kChoose(has_mask(a) ? where(valid_features(a), a, second) : a, second);
  });
}

Tensor merge_by_joining(const std::vector<Tensor>& inputs, const ConcatenateOptions& options) {
  const Tensor joined = concatenate(inputs, options.axis);
  if (std::none_of(inputs.begin(), inputs.end(), has_mask)) return joined.with_mask({});
  std::vector<Tensor> masks;
  masks.reserve(inputs.size());
  for (const Tensor& x : inputs) masks.push_back(broadcast_to(valid_features(x), x.shape()));
  return joined.with_mask(any(concatenate(masks, options.axis), {-1}));
}

Tensor merge_by_dot(const std::vector<Tensor>& inputs, const DotOptions& options) {
  expect_pair(inputs);
  std::array<Tensor, 2> operands;
  std::array<std::string, 2> letters;
  std::string output = "B";
  for (int i = 0; i < 2; ++i) {
    const int axis = normalize_axis(options.axes[i], inputs[i].rank());
    require(axis > 0, "it cannot sum over the batch axis; its axes are [{}]", join(options.axes));
    operands[i] = options.normalize ? unit_length(inputs[i], {axis}, kKerasEpsilon) : inputs[i];
    const std::string others = letters_from(i == 0 ? 'a' : 'n', inputs[i].rank() - 2);
    letters[i] = ("B" + others).insert(axis, "S");
    output += others;
  }
  const Tensor y =
      einsum(text("{},{}->{}", letters[0], letters[1], output), operands[0], operands[1]);
  return y.rank() == 1 ? expand_dims(y, 1) : y;
}

DotOptions with_two_axes(DotOptions options) {
  if (options.axes.size() == 1) options.axes.push_back(options.axes.front());
  require(options.axes.size() == 2, "Dot: option \"axes\": expected one axis or two, got [{}]",
          join(options.axes));
  return options;
}

}  // namespace

void ConcatenateOptions::fields(Fields& field) { field("axis", axis); }

void DotOptions::fields(Fields& field) {
  field("axes", axes);
  field("normalize", normalize);
}

Add::Add(const Options& options) : Layer(MergeLayer<Options>("Add", options, merge_by_sum)) {}
Subtract::Subtract(const Options& options)
    : Layer(MergeLayer<Options>("Subtract", options, merge_by_difference)) {}
Multiply::Multiply(const Options& options)
    : Layer(MergeLayer<Options>("Multiply", options, merge_by_product)) {}
Average::Average(const Options& options)
    : Layer(MergeLayer<Options>("Average", options, merge_by_average)) {}
Maximum::Maximum(const Options& options)
    : Layer(MergeLayer<Options>("Maximum", options, merge_by_choice<maximum>)) {}
Minimum::Minimum(const Options& options)
    : Layer(MergeLayer<Options>("Minimum", options, merge_by_choice<minimum>)) {}
Concatenate::Concatenate(const Options& options)
    : Layer(MergeLayer<Options>("Concatenate", options, merge_by_joining)) {}
Dot::Dot(const Options& options)
    : Layer(MergeLayer<Options>("Dot", with_two_axes(options), merge_by_dot)) {}

}  // namespace lockstep
