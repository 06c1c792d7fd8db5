#pragma once

#include "graph/trace.h"
#include "nn/layers/built_in.h"
#include "runtime/step_context.h"

namespace lockstep {

/// What a cell makes of a whole sequence.
struct Unrolled {
  Tensor sequence;
  Tensor last;
  TensorList states;
};

/// A cell that takes a whole sequence at once, and so need not do all its work inside the loop.
class Unrolling {
 public:
  virtual ~Unrolling() = default;
  /// Masked steps keep their states, and repeat the output before them. `mask` may be undefined.
  virtual Unrolled unroll(const Tensor& x, const TensorList& states, const Tensor& mask,
                          bool training) = 0;

  /// For a cell's own `call`.
  Tensors run_one_step(const Tensors& inputs, size_t states, bool training);
};

using CellFunction = std::function<TensorList(const Tensor& step, const TensorList& states)>;
/// For a cell whose first state is its output.
Unrolled scan_cell(const CellFunction& cell, const Tensor& x, const TensorList& states,
                   const Tensor& mask);
/// An LSTM's bias starts at 1 in the second of its four gates.
WeightOptions with_unit_forget_bias(WeightOptions bias);
/// The new h and c, from the sums of an LSTM's four gates along the last axis.
TensorList lstm_step(const Tensor& sums, const Tensor& c, const ActivationFunction& activation,
                     const ActivationFunction& gate);

/// What recurrent layers share: states, masks and direction.
template <class Options>
class OverSequences : public Configured<Options>, public Unrolling {
 public:
  OverSequences(const std::string& class_name, const Options& options)
      : Configured<Options>(class_name, options) {
    state_of(*this).input_names = {"sequences", "initial_state"};
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    Tensor x = cast(inputs[0], StepContext::current().compute_dtype);
    const TensorList states = first_states(inputs);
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
    const Unrolled results = unroll(x, states, mask, options.training);
    for (size_t i = 0; i < kept_states_.size(); ++i) kept_states_[i].assign(results.states[i]);
    Tensor output = options_.return_sequences ? results.sequence : results.last;
    if (options_.zero_output_for_mask && mask.defined()) {
      Tensor valid = options_.return_sequences ? mask : slice(mask, 1, -1, mask.dim(1));
      while (valid.rank() < output.rank()) valid = expand_dims(valid, -1);
      output = where(valid, output, 0);
    }
    if (options_.return_sequences) output = output.with_mask(given_mask);
    return options_.return_state ? joined({{output}, results.states}) : TensorList{output};
  }

  void reset_state() override {
    for (const Variable& kept : kept_states_) kept.set_value(Array::zeros(kept.shape()));
  }

 protected:
  using Configured<Options>::options_;

  /// With the batch axis. Throws unless the layer takes sequences of this shape.
  virtual std::vector<Shape> state_shapes(const Shape& sequences) const = 0;

  /// Call it at the end of `build`.
  void keep_states_if_stateful(const Shape& sequences) {
    if (!options_.stateful) return;
    require(sequences[0] != kUnknown,
            "a stateful layer needs a fixed batch size; give its Input a batch_size");
    for (const Shape& shape : state_shapes(sequences))
      kept_states_.push_back(zero_variable({DType::Float32, shape}, "state"));
    append(state_of(*this).running_state, kept_states_);
  }

 private:
  TensorList first_states(const Tensors& inputs) const {
    const std::vector<Shape> shapes = state_shapes(inputs[0].shape());
    const DType dtype = StepContext::current().compute_dtype;
    TensorList states = sublist(inputs.items(), 1);
    for (const Variable& kept : kept_states_) {
      require(kept.shape()[0] == shapes[0][0],
              "a stateful layer needs batches of {0} rows, got {1}. Use a batch size of {0} "
              "(--batch-size), on data that fills whole batches",
              kept.shape()[0], shapes[0][0]);
      if (states.size() < shapes.size()) states.push_back(kept);
    }
    if (states.empty()) {
      for (const Shape& shape : shapes) states.push_back(zeros(shape, dtype));
    }
    require(states.size() == shapes.size(), "expected {} initial states, got {}", shapes.size(),
            states.size());
    for (size_t i = 0; i < states.size(); ++i) {
      require(states[i].shape() == shapes[i], "expected an initial state of shape {}, got {}",
              shapes[i], states[i].shape());
      states[i] = cast(states[i], dtype);
    }
    return states;
  }

  std::vector<Variable> kept_states_;
};

inline constexpr std::array kSequenceOptions = {"return_sequences", "return_state", "go_backwards",
                                                "stateful", "zero_output_for_mask"};

/// The weights and the dropout of LSTM, GRU and SimpleRNN, and of their cells. The product with the
/// input is one matmul before the loop.
template <class Options>
class Recurrent : public OverSequences<Options> {
 public:
  Recurrent(const std::string& class_name, const Options& options, int gates, int states)
      : OverSequences<Options>(class_name, options), gates_(gates), state_count_(states) {
    state_of(*this).running_state = random_.variables();
    if (!is_cell()) {
      state_of(*this).weights_folder = "cell/vars";
      return;
    }
    state_of(*this).input_names = {"inputs", "states"};
    const Config all = Fields::write(options);
    for (const char* key : kSequenceOptions)
      require(!all[key].boolean(), "{}: give the option \"{}\" to the RNN", class_name, key);
  }

  void build(const std::vector<Shape>& shapes) override {
    is_cell() ? expect_axes(shapes[0], {"batch", "features"})
              : expect_axes(shapes[0], {"batch", "time", "features"});
    const int64_t width = gates_ * options_.units;
    kernel_ = this->add_weight("kernel", {shapes[0].back(), width}, kernel_options(options_));
    recurrent_kernel_ =
        this->add_weight("recurrent_kernel", {options_.units, width},
                         {options_.recurrent_initializer, options_.recurrent_regularizer,
                          options_.recurrent_constraint});
    if (options_.use_bias) bias_ = make_bias();
    this->keep_states_if_stateful(shapes[0]);
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    return is_cell() ? this->run_one_step(inputs, state_count_, options.training)
                     : OverSequences<Options>::call(inputs, options);
  }

  Unrolled unroll(const Tensor& given, const TensorList& states, const Tensor& mask,
                  bool training) override {
    Tensor x = given;
    expect_features(x.shape(), kernel_.shape()[0]);
    // Each dropout mask holds for all time steps.
    if (training && options_.dropout > 0)
      x = x * dropout_factors(random_, x.shape().with(1, 1), options_.dropout, x.dtype());
    Tensor kept;
    if (training && options_.recurrent_dropout > 0)
      kept = dropout_factors(random_, states[0].shape(), options_.recurrent_dropout, x.dtype());
    return run(x, states, mask, kept);
  }

  std::vector<int64_t> state_size() const override {
    return std::vector<int64_t>(is_cell() ? state_count_ : 0, options_.units);
  }

  Config config() const override {
    Config options = OverSequences<Options>::config();
    for (const char* key : kSequenceOptions) {
      if (is_cell()) options.erase(key);
    }
    return options;
  }

 protected:
  using OverSequences<Options>::options_;

  virtual Variable make_bias() {
    return this->add_weight("bias", {gates_ * options_.units}, bias_options(options_));
  }
  /// `kept`, the factors of recurrent dropout, may be undefined.
  virtual Unrolled run(const Tensor& x, const TensorList& states, const Tensor& mask,
                       const Tensor& kept) = 0;

  Variable kernel_, recurrent_kernel_, bias_;

 private:
  bool is_cell() const { return BuiltIn::class_name().ends_with("Cell"); }

  std::vector<Shape> state_shapes(const Shape& sequences) const override {
    expect_axes(sequences, {"batch", "time", "features"});
    return std::vector(state_count_, Shape{sequences[0], options_.units});
  }

  int gates_;
  int state_count_;
  RandomStream random_{options_.seed};
};

template <class Options>
void sequence_fields(Fields& field, Options& options) {
  field("return_sequences", options.return_sequences);
  field("return_state", options.return_state);
  field("go_backwards", options.go_backwards);
  field("stateful", options.stateful);
  field("zero_output_for_mask", options.zero_output_for_mask);
  field.ignore({"unroll", "use_cudnn", "implementation"});
}

template <class Options>
void recurrent_fields(Fields& field, Options& options) {
  if constexpr (requires { options.units; }) field("units", options.units, Rule::positive());
  kernel_and_bias_fields(field, options);
  weight_fields(field, "recurrent", options.recurrent_initializer, options.recurrent_regularizer,
                options.recurrent_constraint);
  field("dropout", options.dropout, Rule::below_one());
  field("recurrent_dropout", options.recurrent_dropout, Rule::below_one());
  field("seed", options.seed);
  sequence_fields(field, options);
}

}  // namespace lockstep
