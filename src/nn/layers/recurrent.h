#pragma once

#include "graph/trace.h"
#include "nn/layers/built_in.h"
#include "runtime/state.h"

namespace lockstep {

/// What recurrent layers share: weights, states, masks, dropout and direction. The product with
/// the input is one matmul before the loop.
template <class Options>
class Recurrent : public Configured<Options> {
 public:
  Recurrent(const std::string& class_name, const Options& options, int gates, int states)
      : Configured<Options>(class_name, options), gates_(gates), state_count_(states) {
    this->state().weights_folder = "cell/vars";
    this->state().input_names = {"sequences", "initial_state"};
    this->state().running_state = random_.variables();
  }

  void build(const std::vector<Shape>& shapes) override {
    expect_axes(shapes[0], {"batch", "time", "features"});
    const int64_t width = gates_ * options_.units;
    kernel_ = this->add_weight("kernel", {shapes[0][2], width}, kernel_options(options_));
    recurrent_kernel_ =
        this->add_weight("recurrent_kernel", {options_.units, width},
                         {options_.recurrent_initializer, options_.recurrent_regularizer,
                          options_.recurrent_constraint});
    if (options_.use_bias) bias_ = make_bias();
    if (!options_.stateful) return;
    require(shapes[0][0] != kUnknown,
            "a stateful layer needs a fixed batch size; give its Input a batch_size");
    for (int i = 0; i < state_count_; ++i)
      kept_states_.push_back(
          zero_variable({DType::Float32, {shapes[0][0], options_.units}}, "state"));
    append(this->state().running_state, kept_states_);
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    Tensor x = cast(inputs[0], recurrent_kernel_.read().dtype());
    expect_axes(x.shape(), {"batch", "time", "features"});
    expect_features(x.shape(), kernel_.shape()[0]);
    const Tensor given_mask = inputs[0].mask();
    // Given first states, Keras 3 honours only a mask that the call names.
    const bool honours_mask = inputs.size() == 1 || !options.all_named("mask").empty();
    Tensor mask = given_mask.defined() && honours_mask
                      ? cast(reshape(given_mask, x.shape().axes(0, 2)), DType::Bool)
                      : Tensor();
    if (options_.go_backwards) {
      x = flip(x, 1);
      if (mask.defined()) mask = flip(mask, 1);
    }
    // Each dropout mask holds for all time steps.
    if (options.training && options_.dropout > 0)
      x = x * dropout_factors(random_, x.shape().with(1, 1), options_.dropout, x.dtype());
    Tensor kept;
    if (options.training && options_.recurrent_dropout > 0)
      kept = dropout_factors(random_, {x.dim(0), options_.units}, options_.recurrent_dropout,
                             x.dtype());

    const TensorList results = run(x, first_states(inputs), mask, kept);
    for (size_t i = 0; i < kept_states_.size(); ++i) kept_states_[i].assign(results[1 + i]);
    Tensor output = results[options_.return_sequences ? 0 : 1];
    if (options_.zero_output_for_mask && mask.defined()) {
      output =
          where(options_.return_sequences ? expand_dims(mask, 2) : slice(mask, 1, -1, mask.dim(1)),
                output, 0);
    }
    if (options_.return_sequences) output = output.with_mask(given_mask);
    return options_.return_state ? joined({{output}, sublist(results, 1)}) : TensorList{output};
  }

  void reset_state() override {
    for (const Variable& kept : kept_states_) kept.set_value(Array::zeros(kept.shape()));
  }

 protected:
  using Configured<Options>::options_;
  using Cell = std::function<TensorList(const Tensor& projected, const TensorList& states)>;

  virtual Variable make_bias() {
    return this->add_weight("bias", {gates_ * options_.units}, bias_options(options_));
  }
  /// The sequence of outputs, then the last states. `mask` and `kept`, the factors of recurrent
  /// dropout, may be undefined.
  virtual TensorList run(const Tensor& x, const TensorList& states, const Tensor& mask,
                         const Tensor& kept) = 0;

  /// A `run` for any cell whose first state is its output. Masked steps keep their states.
  static TensorList run_cell(const Cell& cell, const Tensor& projected, const TensorList& states,
                             const Tensor& mask) {
    TensorList sequences = {moveaxis(projected, 1, 0)};
    if (mask.defined()) sequences.push_back(expand_dims(moveaxis(mask, 1, 0), 2));
    const auto step = [&](const TensorList& before, const TensorList& items) {
      TensorList after = cell(items[0], before);
      for (size_t i = 0; mask.defined() && i < after.size(); ++i)
        after[i] = where(items[1], after[i], before[i]);
      return ScanResult{after, {after[0]}};
    };
    const ScanResult result = scan(step, states, sequences);
    return joined({{moveaxis(result.outputs[0], 0, 1)}, result.carry});
  }

  Variable kernel_, recurrent_kernel_, bias_;

 private:
  TensorList first_states(const Tensors& inputs) const {
    const Shape shape{inputs[0].dim(0), options_.units};
    const DType dtype = recurrent_kernel_.read().dtype();
    TensorList states = sublist(inputs.items(), 1);
    for (const Variable& kept : kept_states_) {
      require(kept.shape() == shape,
              "a stateful layer needs batches of {0} rows, got {1}. Use a batch size of {0} "
              "(--batch-size), on data that fills whole batches",
              kept.shape()[0], shape[0]);
      if (count_of(states) < state_count_) states.push_back(kept);
    }
    if (states.empty()) states.assign(state_count_, zeros(shape, dtype));
    require(count_of(states) == state_count_, "expected {} initial states, got {}", state_count_,
            states.size());
    for (Tensor& state : states) {
      require(state.shape() == shape, "expected an initial state of shape {}, got {}", shape,
              state.shape());
      state = cast(state, dtype);
    }
    return states;
  }

  int gates_;
  int state_count_;
  std::vector<Variable> kept_states_;
  RandomStream random_{options_.seed};
};

template <class Options>
void recurrent_fields(Fields& field, Options& options) {
  field("units", options.units, Rule::positive());
  kernel_and_bias_fields(field, options);
  weight_fields(field, "recurrent", options.recurrent_initializer, options.recurrent_regularizer,
                options.recurrent_constraint);
  field("dropout", options.dropout, Rule::below_one());
  field("recurrent_dropout", options.recurrent_dropout, Rule::below_one());
  field("seed", options.seed);
  field("return_sequences", options.return_sequences);
  field("return_state", options.return_state);
  field("go_backwards", options.go_backwards);
  field("stateful", options.stateful);
  field("zero_output_for_mask", options.zero_output_for_mask);
  field.ignore({"unroll", "use_cudnn", "implementation"});
}

}  // namespace lockstep
