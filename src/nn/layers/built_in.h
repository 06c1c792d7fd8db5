#pragma once

#include "lockstep/layers.h"
#include "nn/catalog.h"
#include "nn/layer_state.h"

namespace lockstep {

/// Every layer that a file can name.
const Catalog<Layer>& built_in_layers();

Layer load_einsum_dense(const Config& config);

/// The one layer that a file names as a class of KerasHub.
inline constexpr const char* kRotaryEmbeddingOfKerasHub = "keras_hub>RotaryEmbedding";

/// A layer that Keras has too.
class BuiltIn : public LayerDefinition {
 public:
  BuiltIn(std::string class_name, const std::string& name)
      : LayerDefinition(name), class_name_(std::move(class_name)) {}

  std::string class_name() const override { return class_name_; }
  virtual Config describe(const Config& options) const {
    return keras_object("keras.layers", class_name_, options);
  }
  /// Rewrites the arguments of a call in a file, where Keras takes them in another form.
  virtual void describe_call(Config& /*positional*/, Config& /*keywords*/) const {}

 private:
  std::string class_name_;
};

/// A built-in layer whose config is its options struct.
template <class Options>
class Configured : public BuiltIn {
 public:
  Configured(const std::string& class_name, const Options& options)
      : BuiltIn(class_name, options.name), options_(options) {
    with_context(class_name, [&] { return Fields::write(options); });
    if constexpr (requires { options.activity_regularizer; })
      state_of(*this).activity_regularizer = options.activity_regularizer;
  }

  Config config() const override { return Fields::write(options_); }
  const Options& settings() const { return options_; }

 protected:
  const Options options_;
};

void data_format_field(Fields& field, std::string& data_format);

template <class Options>
bool has_channels_first(const Options& options) {
  if constexpr (requires { options.data_format; }) return options.data_format == "channels_first";
  return false;
}

/// Applies a function that takes and gives channels last, whatever the layer's `data_format`.
template <class Options, class Function>
Tensor with_channels_last(const Tensor& x, const Options& options, const Function& function) {
  if (!has_channels_first(options) || x.rank() < 3) return function(x);
  return moveaxis(function(moveaxis(x, 1, -1).with_mask(x.mask())), -1, 1);
}

/// A layer with no weights, one input and one output.
template <class Options>
class Stateless final : public Configured<Options> {
 public:
  using Function = Tensor (*)(const Tensor& x, const Options& options);

  Stateless(const std::string& class_name, const Options& options, Function function,
            bool passes_mask)
      : Configured<Options>(class_name, options), function_(function), passes_mask_(passes_mask) {}

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    const Tensor y = with_channels_last(
        inputs, this->options_, [&](const Tensor& x) { return function_(x, this->options_); });
    return passes_mask_ ? y : y.with_mask({});
  }
  bool passes_mask() const override { return passes_mask_; }

 private:
  Function function_;
  bool passes_mask_;
};

/// The three options of a weight, such as "bias_initializer" and its kin.
void weight_fields(Fields& field, const std::string& weight, Initializer& initializer,
                   Regularizer& regularizer, Constraint& constraint);

template <class Options>
void kernel_fields(Fields& field, Options& options) {
  weight_fields(field, "kernel", options.kernel_initializer, options.kernel_regularizer,
                options.kernel_constraint);
}

/// With the activation, which follows the bias.
template <class Options>
void bias_fields(Fields& field, Options& options) {
  if constexpr (requires { options.activation; }) field("activation", options.activation);
  if constexpr (requires { options.use_bias; }) field("use_bias", options.use_bias);
  weight_fields(field, "bias", options.bias_initializer, options.bias_regularizer,
                options.bias_constraint);
}

template <class Options>
void kernel_and_bias_fields(Fields& field, Options& options) {
  kernel_fields(field, options);
  bias_fields(field, options);
}

template <class Options>
WeightOptions kernel_options(const Options& options) {
  return {options.kernel_initializer, options.kernel_regularizer, options.kernel_constraint};
}

template <class Options>
WeightOptions bias_options(const Options& options) {
  return {options.bias_initializer, options.bias_regularizer, options.bias_constraint};
}

/// Throws unless `shape` has one axis for each of `axes`, such as {"batch", "time", "features"}.
void expect_axes(const Shape& shape, const std::vector<std::string>& axes);
/// Throws unless the last axis has the size that the layer was built for.
void expect_features(const Shape& shape, int64_t features);
/// The sizes of `shape` along `axes`.
Shape sizes_along(const Shape& shape, Axes axes);
/// A weight with the sizes of x along `axes`, shaped to broadcast against x.
Tensor spread_along(const Tensor& weight, const Tensor& x, const Axes& axes);
/// Each position along `axis`, `times` in a row.
Tensor repeat_each(const Tensor& x, int axis, int64_t times);
/// `count` letters from `first` on, to name axes in an einsum.
std::string letters_from(char first, int count);
/// `x + bias`, if there is a bias.
Tensor add_bias(const Tensor& x, const Variable& bias);
/// Zeros with probability `rate`, and otherwise the factor that keeps the mean.
Tensor dropout_factors(const RandomStream& random, const Shape& shape, double rate, DType dtype);

}  // namespace lockstep
