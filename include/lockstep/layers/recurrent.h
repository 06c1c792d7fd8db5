#pragma once

#include "lockstep/layers/values.h"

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

// A cell is called on {step, states...}, and gives {output, new states...}. It has the options of
// its layer, but for those that RNN has.
struct LSTMCell : Layer {
  using Options = LSTMOptions;
  explicit LSTMCell(const Options& options);
};
struct GRUCell : Layer {
  using Options = GRUOptions;
  explicit GRUCell(const Options& options);
};
struct SimpleRNNCell : Layer {
  using Options = SimpleRNNOptions;
  explicit SimpleRNNCell(const Options& options);
};

struct StackedRNNCellsOptions {
  std::vector<Layer> cells{};
  std::string name{};
  void fields(Fields& field);
};
/// Each cell gets the output of the one before. The states are those of all, in one list.
struct StackedRNNCells : Layer {
  using Options = StackedRNNCellsOptions;
  explicit StackedRNNCells(const Options& options);
};

struct RNNOptions {
  /// One of the cells above, or a layer of your own that has a `state_size`.
  std::optional<Layer> cell{};
  bool return_sequences = false;
  bool return_state = false;
  bool go_backwards = false;
  bool stateful = false;
  bool zero_output_for_mask = false;
  std::string name{};
  void fields(Fields& field);
};
struct RNN : Layer {
  using Options = RNNOptions;
  explicit RNN(const Options& options);
};

template <class Size>
struct ConvLSTMOptions {
  std::int64_t filters = 0;
  Size kernel_size = 0;
  Size strides = 1;
  std::string padding = "valid";
  std::string data_format = "channels_last";
  Size dilation_rate = 1;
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
/// An LSTM whose products are convolutions, for inputs of shape (batch, time, ..., channels).
struct ConvLSTM1D : Layer {
  using Options = ConvLSTMOptions<Size1>;
  explicit ConvLSTM1D(const Options& options);
};
struct ConvLSTM2D : Layer {
  using Options = ConvLSTMOptions<Size2>;
  explicit ConvLSTM2D(const Options& options);
};
struct ConvLSTM3D : Layer {
  using Options = ConvLSTMOptions<Size3>;
  explicit ConvLSTM3D(const Options& options);
};

struct BidirectionalOptions {
  /// An LSTM, a GRU, a SimpleRNN, a ConvLSTM or an RNN. Each direction gets a copy.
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
