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
  std::string name{};
  void fields(Fields& field);
};
struct Embedding : Layer {
  using Options = EmbeddingOptions;
  explicit Embedding(const Options& options);
};

struct ActivationOptions {
  ActivationFunction activation{};
  std::string name{};
  void fields(Fields& field);
};
struct Activation : Layer {
  using Options = ActivationOptions;
  explicit Activation(const Options& options);
};

struct DropoutOptions {
  double rate = 0;
  /// The shape of the mask, batch axis included. kUnknown takes the input's size.
  std::optional<Shape> noise_shape{};
  std::optional<std::int64_t> seed{};
  std::string name{};
  void fields(Fields& field);
};
struct Dropout : Layer {
  using Options = DropoutOptions;
  explicit Dropout(const Options& options);
};

struct FlattenOptions {
  std::string name{};
  void fields(Fields& field);
};
struct Flatten : Layer {
  using Options = FlattenOptions;
  explicit Flatten(const Options& options = {});
};

}  // namespace lockstep
