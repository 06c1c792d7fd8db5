#pragma once

#include "lockstep/layer.h"

namespace lockstep {

/// The options of a layer that has none but its name.
struct NameOptions {
  std::string name{};
  void fields(Fields& field);
};

struct DenseOptions {
  std::int64_t units = 0;
  ActivationFunction activation{};
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint bias_constraint{};
  /// See `Layer::enable_lora`.
  std::optional<std::int64_t> lora_rank{};
  std::optional<double> lora_alpha{};
  std::string name{};
  void fields(Fields& field);
};
struct Dense : Layer {
  using Options = DenseOptions;
  explicit Dense(const Options& options);
};

struct EmbeddingOptions {
  std::int64_t input_dim = 0;
  std::int64_t output_dim = 0;
  Initializer embeddings_initializer = "uniform";
  Regularizer embeddings_regularizer{};
  Constraint embeddings_constraint{};
  /// Whether id 0 is padding, which later layers, losses and metrics then pass over.
  bool mask_zero = false;
  std::optional<std::int64_t> lora_rank{};
  std::optional<double> lora_alpha{};
  std::string name{};
  void fields(Fields& field);
};
struct Embedding : Layer {
  using Options = EmbeddingOptions;
  explicit Embedding(const Options& options);
};

struct EinsumDenseOptions {
  /// Such as "abc,cd->abd" or "...c,cd->...d": the input, the kernel, the output.
  std::string equation{};
  /// Without the batch axis and those of "...". kUnknown takes the input's size.
  Shape output_shape{};
  ActivationFunction activation{};
  /// The letters of the output that the bias varies along. By default there is no bias.
  std::optional<std::string> bias_axes{};
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint bias_constraint{};
  std::optional<std::int64_t> lora_rank{};
  std::optional<double> lora_alpha{};
  std::string name{};
  void fields(Fields& field);
};
struct EinsumDense : Layer {
  using Options = EinsumDenseOptions;
  explicit EinsumDense(const Options& options);
};

struct MaskingOptions {
  double mask_value = 0;
  std::string name{};
  void fields(Fields& field);
};
/// Masks the steps whose features all equal `mask_value`.
struct Masking : Layer {
  using Options = MaskingOptions;
  explicit Masking(const Options& options = {});
};

struct Identity : Layer {
  using Options = NameOptions;
  explicit Identity(const Options& options = {});
};

}  // namespace lockstep
