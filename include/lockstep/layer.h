#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/functions.h"
#include "lockstep/variable.h"

namespace lockstep {

class Layer;
class LayerDefinition;
struct LayerCall;

/// Stands for the output of a layer while a functional model is put together. Sizes may be
/// kUnknown.
class Symbol {
 public:
  Symbol(std::shared_ptr<const LayerCall> call, int index)
      : call_(std::move(call)), index_(index) {}

  DType dtype() const;
  const Shape& shape() const;
  /// The layer that made it.
  Layer layer() const;

 private:
  friend struct Internals;

  std::shared_ptr<const LayerCall> call_;
  int index_;
};
using Symbols = Group<Symbol>;

/// A symbol or a number, beside an arithmetic operator.
struct SymbolOperand {
  SymbolOperand(const Symbol& value) : symbol(value) {}
  SymbolOperand(const Symbols& value) : symbol(value.single()) {}
  SymbolOperand(int value) : number(value) {}
  SymbolOperand(double value) : number(value) {}

  std::optional<Symbol> symbol;
  Config number;
};

// Each adds a plain op to a functional model. Operands broadcast, and masks are dropped.
Symbol operator+(const SymbolOperand& a, const SymbolOperand& b);
Symbol operator-(const SymbolOperand& a, const SymbolOperand& b);
Symbol operator*(const SymbolOperand& a, const SymbolOperand& b);
Symbol operator/(const SymbolOperand& a, const SymbolOperand& b);
Symbol operator-(const Symbol& x);

struct InputOptions {
  DType dtype = DType::Float32;
  std::int64_t batch_size = kUnknown;
  std::string name{};
};

/// An input of a model. `shape` is that of one example, without the batch axis.
Symbol Input(const Shape& shape, const InputOptions& options = {});

template <class T>
struct CallOptionsOf {
  /// Whether dropout and batch statistics are on. On a symbol, true keeps them on outside training
  /// too, and "training": false among the `arguments` keeps them off in training.
  bool training = false;
  /// Keras's keyword arguments that are tensors, such as "initial_state" or "mask". A list repeats
  /// its name.
  Group<T> tensors{};
  /// Its other keyword arguments.
  Config arguments = Config::object();

  /// The members of `tensors` with this name.
  std::vector<T> all_named(std::string_view name) const {
    std::vector<T> found;
    for (std::size_t i = 0; i < tensors.names().size(); ++i) {
      if (tensors.names()[i] == name) found.push_back(tensors[i]);
    }
    return found;
  }
};
using CallOptions = CallOptionsOf<Tensor>;

struct WeightOptions {
  Initializer initializer = "glorot_uniform";
  Regularizer regularizer{};
  Constraint constraint{};
  bool trainable = true;
};

struct LoraOptions {
  std::int64_t rank = 0;
  /// The adapters' product is scaled by alpha / rank. By default, the rank.
  std::optional<double> alpha{};
  Initializer a_initializer = "he_uniform";
  Initializer b_initializer = "zeros";
};

/// A handle to a layer: copies share its weights. The weights are made on its first call.
class Layer {
 public:
  /// A layer of your own.
  template <std::derived_from<LayerDefinition> Definition>
  Layer(Definition definition) : Layer(std::make_shared<Definition>(std::move(definition))) {}
  explicit Layer(std::shared_ptr<LayerDefinition> definition);
  /// The layer that Keras describes as {"class_name": ..., "config": ...}.
  static Layer from_config(const Config& config);

  /// Adds a call to a functional model.
  Symbols operator()(const Symbols& inputs, const CallOptionsOf<Symbol>& options = {}) const;
  /// Computes, inside a traced step.
  Tensors operator()(const Tensors& inputs, const CallOptions& options = {}) const;
  /// Makes the weights for inputs of these shapes, batch axis included, unless that is done.
  void build(const std::vector<Shape>& input_shapes) const;

  const std::string& name() const;
  std::string class_name() const;
  Config to_config() const;
  bool built() const;

  bool trainable() const;
  /// Freezes or thaws this layer and those inside it.
  void set_trainable(bool trainable) const;
  /// "float32" or "mixed_bfloat16", for this layer and those inside it.
  void set_dtype_policy(const std::string& policy) const;
  /// Makes the gradient compute each call again, so that only its inputs are kept. It saves the
  /// most for a layer that holds many, such as a block of a transformer. The outermost sequential
  /// or functional model does that for one stretch of its layers at a time. Files do not store it.
  void set_remat(bool remat) const;

  /// The layers directly inside this one.
  std::vector<Layer> layers() const;
  Layer get_layer(const std::string& name) const;

  // In Keras's order, with those of the layers inside.
  std::vector<Variable> weights() const;
  /// The same, each under its path below this layer, such as "encoder/dense/kernel". In a layer of
  /// your own, a part without a name goes by its attribute.
  Group<Variable> named_weights() const;
  std::vector<Variable> trainable_variables() const;
  std::vector<Array> get_weights() const;
  void set_weights(const std::vector<Array>& values) const;
  std::int64_t count_params() const;
  /// Gives one of its `weights` another regularizer and constraint, and freezes or thaws it
  /// until the next `set_trainable`. The initializer is not used.
  void set_weight_options(const Variable& weight, const WeightOptions& options) const;
  /// What this layer itself carries from step to step besides weights: the variables of its
  /// RandomStream, and then the states of a stateful recurrent layer.
  std::vector<Variable> running_state() const;

  /// Freezes the kernel of a built Dense, EinsumDense or Embedding, and adds to it the product of
  /// two new weights of low rank. As in Keras, the bias still trains.
  void enable_lora(const LoraOptions& options) const;
  /// Does that to every layer inside that has one of these names, and freezes all but adapters.
  void enable_lora(const LoraOptions& options, const std::vector<std::string>& names) const;
  /// The adapters among `named_weights`.
  Group<Variable> lora_weights() const;

  /// Inside a traced step: the sum of the weights' penalties and of the losses that the latest call
  /// added.
  Tensor regularization_loss() const;
  /// Clears the state of stateful recurrent layers.
  void reset_state() const;

  LayerDefinition& definition() const { return *definition_; }
  bool operator==(const Layer&) const = default;

 private:
  std::shared_ptr<LayerDefinition> definition_;
};

/// The policy of layers made from now on: "float32", or "mixed_bfloat16" for float32 variables and
/// losses with bfloat16 arithmetic.
void set_dtype_policy(const std::string& policy);

/// What a layer is made of. Derive from it to write your own, and wrap it: `Layer(MyLayer(...))`.
class LayerDefinition {
 public:
  struct State;

  /// Without a name, it gets one from its class.
  explicit LayerDefinition(std::string name = {});
  LayerDefinition(LayerDefinition&&) noexcept;
  virtual ~LayerDefinition();

  /// Called once, before the first call. Sizes that may change, such as the batch, can be kUnknown.
  virtual void build(const std::vector<Shape>& /*input_shapes*/) {}
  /// Traced: it runs once for each shape of input, and what it records runs on the device.
  virtual Tensors call(const Tensors& inputs, const CallOptions& options) = 0;

  /// With `config`, what a file says of the layer. `register_layer` lets such files load.
  virtual std::string class_name() const { return "Layer"; }
  virtual Config config() const { return Config::object(); }

  /// Whether outputs take the mask of the first input.
  virtual bool passes_mask() const { return false; }
  /// Whether float inputs and variables arrive in `compute_dtype`, rather than as they are.
  virtual bool autocasts() const { return true; }
  virtual void reset_state() {}
  /// For a cell of an RNN: the width of each state. Its `call` gets one step and the states, and
  /// returns the output and the new states.
  virtual std::vector<std::int64_t> state_size() const { return {}; }

 protected:
  Variable add_weight(const std::string& name, const Shape& shape,
                      const WeightOptions& options = {});
  /// Makes `layer` a part of this one. `attribute` is its place in a weights file. Calling a layer
  /// that has weights and is no part of the model is an error.
  Layer add_layer(const std::string& attribute, const Layer& layer);
  /// Inside `call`: adds the sum of `loss` to what training minimizes.
  void add_loss(const Tensor& loss) const;

  DType compute_dtype() const;
  bool trainable() const;

 private:
  friend struct Internals;
  State& state() const { return *state_; }

  std::unique_ptr<State> state_;
};

/// Lets files that hold layers of `class_name` load. `make` gets what `config` returned.
void register_layer(const std::string& class_name, std::function<Layer(const Config&)> make);

}  // namespace lockstep
