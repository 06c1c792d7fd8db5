#include "core/fail.h"
#include "nn/layer_state.h"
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

Tensors run_layer(LayerDefinition& definition, const Tensors& given, const CallOptions& options) {
  const LayerDefinition::State& state = definition.state();
  const ComputeIn policy(definition.autocasts() ? state.compute_dtype : DType::Float32);
  const auto autocast = [&](const Tensor& x) {
    const bool converts =
        definition.autocasts() && (x.dtype() == DType::Float32 || x.dtype() == DType::BFloat16);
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

}  // namespace

void Layer::build(const std::vector<Shape>& input_shapes) const {
  LayerDefinition::State& state = definition_->state();
  if (state.built) return;
  const auto weights_before = state.weights;
  try {
    naming_layer(name(), [&] {
      require(!input_shapes.empty(), "it was given no input");
      definition_->build(input_shapes);
    });
  } catch (...) {
    state.weights = weights_before;
    throw;
  }
  state.built = true;
}

Tensors Layer::operator()(const Tensors& inputs, const CallOptions& options) const {
  const std::string outer = Trace::current().scope();
  if (outer.empty()) forget_added_losses(*this);
  const std::string path = outer.empty() ? name() : outer + "/" + name();
  const Trace::Scope scope(path);
  return naming_layer(path, [&] {
    require(!inputs.empty(), "it was given no input");
    build(shapes_of(inputs));
    return run_layer(*definition_, inputs, options);
  });
}

// Traces twice, with other stand-ins for the unknown sizes. What differs between the two is
// unknown.
std::vector<Type> infer_outputs(const std::vector<Type>& inputs,
                                const std::function<Tensors(const TensorList&)>& function) {
  const auto trace_with = [&](int64_t batch, int64_t other) {
    StepContext context;
    TensorList tensors;
    for (Type type : inputs) {
      if (!type.shape.empty() && type.shape[0] == kUnknown) type.shape[0] = batch;
      std::replace(type.shape.begin(), type.shape.end(), kUnknown, other);
      tensors.push_back(context.add_feed(type));
    }
    return function(tensors).map(Trace::type_of).items();
  };
  std::vector<Type> types = trace_with(3, 512);
  const std::vector<Type> others = trace_with(5, 768);
  for (size_t i = 0; i < types.size(); ++i) {
    Shape& shape = types[i].shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != others.at(i).shape.dim(axis)) shape[axis] = kUnknown;
    }
  }
  return types;
}

std::vector<Symbol> LayerCall::operands() const {
  std::vector<Symbol> all = inputs.items();
  append(all, options.tensors);
  return all;
}

Symbols Layer::operator()(const Symbols& inputs, const CallOptionsOf<Symbol>& options) const {
  build(shapes_of(inputs));
  const auto call = std::make_shared<LayerCall>(LayerCall{*this, inputs, options, {}});
  std::vector<Type> types;
  for (const Symbol& operand : call->operands())
    types.push_back({operand.dtype(), operand.shape()});
  call->outputs = infer_outputs(types, [&](const TensorList& tensors) {
    auto next = tensors.begin();
    const auto take_next = [&](const Symbol&) { return *next++; };
    const Tensors positional = inputs.map(take_next);
    return (*this)(positional, {false, options.tensors.map(take_next), options.arguments});
  });
  Symbols outputs;
  for (int i = 0; i < count_of(call->outputs); ++i) outputs.add({call, i});
  return outputs;
}

DType Symbol::dtype() const { return call_->outputs[index_].dtype; }
const Shape& Symbol::shape() const { return call_->outputs[index_].shape; }
Layer Symbol::layer() const { return call_->layer; }

}  // namespace lockstep
