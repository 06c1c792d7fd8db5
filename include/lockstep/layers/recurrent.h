#pragma once

#include "lockstep/layer.h"

// A recurrent layer takes its first state from the inputs after the first, or from the call's
// tensors named "initial_state". As in Keras 3, it then skips masked steps only if the call also
// has a tensor named "mask".
namespace lockstep {

struct LSTMOptions {
  std::int64_t units = 0;
  ActivationFunction activation = "tanh";
  ActivationFunction recurrent_activation = "sigmoid";
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer recurrent_initializer = "orthogonal";
  Initializer bias_initializer = "zeros";
  bool unit_forget_bias = true;
  Regularizer kernel_regularizer{};
  Regularizer recurrent_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint recurrent_constraint{};
  Constraint bias_constraint{};
  double dropout = 0;
  double recurrent_dropout = 0;
  std::optional<std::int64_t> seed{};
  bool return_sequences = false;
  bool return_state = false;
  bool go_backwards = false;
  bool stateful = false;
  bool zero_output_for_mask = false;
  std::string name{};
  void fields(Fields& field);
};
struct LSTM : Layer {
  using Options = LSTMOptions;
  explicit LSTM(const Options& options);
};

struct GRUOptions {
  std::int64_t units = 0;
  ActivationFunction activation = "tanh";
  ActivationFunction recurrent_activation = "sigmoid";
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer recurrent_initializer = "orthogonal";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer recurrent_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint recurrent_constraint{};
  Constraint bias_constraint{};
  double dropout = 0;
  double recurrent_dropout = 0;
  std::optional<std::int64_t> seed{};
  bool return_sequences = false;
  bool return_state = false;
  bool go_backwards = false;
  bool stateful = false;
  bool zero_output_for_mask = false;
  /// Whether the reset gate acts after the product with the recurrent kernel, or before it.
  bool reset_after = true;
  std::string name{};
  void fields(Fields& field);
};
struct GRU : Layer {
  using Options = GRUOptions;
  explicit GRU(const Options& options);
};

struct SimpleRNNOptions {
  std::int64_t units = 0;
  ActivationFunction activation = "tanh";
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer recurrent_initializer = "orthogonal";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer recurrent_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint recurrent_constraint{};
  Constraint bias_constraint{};
  double dropout = 0;
  double recurrent_dropout = 0;
  std::optional<std::int64_t> seed{};
  bool return_sequences = false;
  bool return_state = false;
  bool go_backwards = false;
  bool stateful = false;
  bool zero_output_for_mask = false;
  std::string name{};
  void fields(Fields& field);
};
struct SimpleRNN : Layer {
  using Options = SimpleRNNOptions;
  explicit SimpleRNN(const Options& options);
};

struct BidirectionalOptions {
  /// An LSTM, a GRU or a SimpleRNN. Each direction gets a copy.
  std::optional<Layer> layer{};
  /// Or "sum", "mul" or "ave". Without one, each direction is an output.
  std::optional<std::string> merge_mode = "concat";
  /// By default, `layer` turned round.
  std::optional<Layer> backward_layer{};
  std::string name{};
  void fields(Fields& field);
};
/// Its states are those of the forward layer, then those of the backward one.
struct Bidirectional : Layer {
  using Options = BidirectionalOptions;
  explicit Bidirectional(const Options& options);
};

struct TimeDistributedOptions {
  std::optional<Layer> layer{};
  std::string name{};
  void fields(Fields& field);
};
/// Applies a layer to each step along axis 1.
struct TimeDistributed : Layer {
  using Options = TimeDistributedOptions;
  explicit TimeDistributed(const Options& options);
};

}  // namespace lockstep
