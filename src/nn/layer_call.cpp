#include <numeric>

#include "core/fail.h"
#include "graph/trace_budget.h"
#include "nn/host_stage.h"
#include "nn/network.h"
#include "nn/remat.h"
#include "runtime/step_context.h"

// Calling a layer, on tensors and on symbols.
namespace lockstep {
namespace {

/// An error that already names its layer.
struct LayerError : Error {
  using Error::Error;
};

template <class Action>
decltype(auto) naming_layer(const std::string& path, const Action& action) {
  try {
    return action();
  } catch (const LayerError&) {
    throw;
  } catch (const Error& error) {
    throw LayerError(text("layer \"{}\": {}", path, error.what()));
  }
}

/// Sets the dtype that variables are read as, for as long as it lives.
class ComputeIn {
 public:
  explicit ComputeIn(DType dtype) : previous_(std::exchange(context_.compute_dtype, dtype)) {}
  ~ComputeIn() { context_.compute_dtype = previous_; }
  ComputeIn(const ComputeIn&) = delete;
  ComputeIn& operator=(const ComputeIn&) = delete;

 private:
  StepContext& context_ = StepContext::current();
  DType previous_;
};

/// The layer whose `call` is being traced on this thread, if any.
thread_local const Layer* calling_layer = nullptr;

class CallingLayer {
 public:
  explicit CallingLayer(const Layer* layer) : previous_(std::exchange(calling_layer, layer)) {}
  ~CallingLayer() { calling_layer = previous_; }
  CallingLayer(const CallingLayer&) = delete;
  CallingLayer& operator=(const CallingLayer&) = delete;

 private:
  const Layer* previous_;
};

/// Another layer of the model may hold it, which shows only once the whole model is called.
void note_if_borrowed(const Layer& caller, const Layer& called) {
  if (as_network(caller) != nullptr || called.weights().empty()) return;
  std::vector<Layer>& borrowed = state_of(caller.definition()).borrowed;
  if (!contains(flatten_layers(caller), called) && !contains(borrowed, called))
    borrowed.push_back(called);
}

void forget_added_losses(const Layer& layer) {
  auto& losses = StepContext::current().added_losses;
  if (losses.empty()) return;
  for (const Layer& inner : flatten_layers(layer)) {
    std::erase_if(losses, [&](const auto& entry) { return entry.first == &inner.definition(); });
  }
}

template <class T>
std::vector<Shape> shapes_of(const Group<T>& inputs) {
  return inputs.map([](const T& input) { return input.shape(); }).items();
}

/// The inputs of a call, with those that it passes by keyword.
template <class T>
Group<T> all_inputs(const Layer& layer, Group<T> inputs, const CallOptionsOf<T>& options) {
  const std::vector<std::string>& names = state_of(layer.definition()).input_names;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::vector<T> named = options.all_named(names[i]);
    if (named.empty()) continue;
    require(inputs.size() == i, "\"{}\" is its input number {}, but {} came before it", names[i],
            i + 1, inputs.size());
    for (const T& input : named) inputs.add(input);
  }
  require(!inputs.empty(), "it was given no input");
  return inputs;
}

Tensors run_layer(LayerDefinition& definition, const Tensors& given, const CallOptions& options) {
  const LayerDefinition::State& state = state_of(definition);
  const ComputeIn policy(definition.autocasts() ? state.compute_dtype : DType::Float32);
  const auto autocast = [&](const Tensor& x) {
    const bool converts = definition.autocasts() && is_float(x.dtype());
    return converts ? cast(x, state.compute_dtype).with_mask(x.mask()) : x;
  };
  const TensorList masks = options.all_named("mask");
  size_t position = 0;
  const Tensors inputs = given.map([&](const Tensor& x) {
    return position < masks.size() ? autocast(x).with_mask(masks[position++]) : autocast(x);
  });
  const Tensors outputs =
      definition.call(inputs, {options.training, options.tensors.map(autocast), options.arguments});
  require(!outputs.empty(), "its call returned nothing");
  return outputs.map([&](const Tensor& y) {
    if (state.activity_regularizer) {
      StepContext::current().added_losses.emplace_back(
          &definition, state.activity_regularizer(y) / (y.rank() > 0 ? y.dim(0) : 1));
    }
    return definition.passes_mask() && !y.mask().defined() ? y.with_mask(inputs[0].mask()) : y;
  });
}

Tensors run_with_remat(LayerDefinition& definition, const Tensors& inputs,
                       const CallOptions& options) {
  Tensors outputs;
  const TensorList results = remat_layers(
      [&](const TensorList& /*none*/) {
        outputs = run_layer(definition, inputs, options);
        return outputs.items();
      },
      {});
  auto next = results.begin();
  return outputs.map([&](const Tensor& /*inner*/) { return *next++; });
}

Tensors trace_call(const Layer& layer, const Tensors& inputs, const CallOptions& options) {
  const std::string outer = Trace::scope();
  if (outer.empty()) forget_added_losses(layer);
  const std::string path = outer.empty() ? layer.name() : outer + "/" + layer.name();
  const Trace::Scope scope(path);
  const CallingLayer calling(&layer);
  return naming_layer(path, [&] {
    TraceBudget::spend();
    const Tensors all = all_inputs(layer, inputs, options);
    for (const Tensor& x : all)
      require(x.shape().elements() > 0, "its input of shape {} is empty", x.shape());
    layer.build(shapes_of(all));
    // The outermost network has its own way, since computing all of it again would save nothing.
    const bool remats =
        state_of(layer.definition()).remat && (!outer.empty() || !as_network(layer));
    return (remats ? run_with_remat : run_layer)(layer.definition(), all, options);
  });
}

}  // namespace

void Layer::build(const std::vector<Shape>& input_shapes) const {
  LayerDefinition::State& state = state_of(*definition_);
  if (state.built) return;
  const auto weights_before = state.weights;
  const auto parts_before = state.parts;
  try {
    naming_layer(name(), [&] {
      require(!input_shapes.empty(), "it was given no input");
      // It runs once, and so is no part of the step that first calls the layer.
      const Trace::Session outside(nullptr);
      definition_->build(input_shapes);
    });
  } catch (...) {
    state.weights = weights_before;
    state.parts = parts_before;
    throw;
  }
  state.built = true;
  state.input_shapes = input_shapes;
}

Tensors Layer::operator()(const Tensors& inputs, const CallOptions& options) const {
  Tensors outputs = trace_call(*this, inputs, options);
  calling_layer == nullptr ? expect_no_stray_layers(*this)
                           : note_if_borrowed(*calling_layer, *this);
  return outputs;
}

std::vector<Symbol> in_keras_order(const Symbols& symbols) {
  std::vector<std::string> names = symbols.names();
  names.resize(symbols.size());
  std::vector<size_t> order(symbols.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return names[a] < names[b]; });
  std::vector<Symbol> sorted;
  sorted.reserve(order.size());
  for (const size_t index : order) sorted.push_back(symbols[index]);
  return sorted;
}

std::vector<Symbol> LayerCall::operands() const {
  std::vector<Symbol> all = in_keras_order(inputs);
  append(all, in_keras_order(options.tensors));
  return all;
}

std::vector<Symbol> LayerCall::all_inputs() const {
  std::vector<Symbol> all = inputs.items();
  for (const std::string& name : state_of(layer.definition()).input_names)
    append(all, options.all_named(name));
  return all;
}

Symbols Layer::operator()(const Symbols& inputs, const CallOptionsOf<Symbol>& options) const {
  naming_layer(name(), [&] {
    const Symbols all = all_inputs(*this, inputs, options);
    build(shapes_of(all));
    check_text_inputs(*this, all);
  });
  const auto call = std::make_shared<LayerCall>(LayerCall{*this, inputs, options, {}});
  std::vector<Type> types;
  for (const Symbols* group : {&inputs, &options.tensors}) {
    for (const Symbol& operand : *group) types.push_back({operand.dtype(), operand.shape()});
  }
  call->outputs = infer_outputs(types, [&](const TensorList& tensors) {
    auto next = tensors.begin();
    const auto take_next = [&](const Symbol&) { return *next++; };
    const Tensors positional = inputs.map(take_next);
    return trace_call(*this, positional,
                      {false, options.tensors.map(take_next), options.arguments});
  });
  Symbols outputs;
  for (int i = 0; i < count_of(call->outputs); ++i) outputs.add({call, i});
  return outputs;
}

DType Symbol::dtype() const { return call_->outputs[index_].dtype; }
const Shape& Symbol::shape() const { return call_->outputs[index_].shape; }
Layer Symbol::layer() const { return call_->layer; }

}  // namespace lockstep
