#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "nn/catalog.h"
#include "nn/layer_extras.h"
#include "nn/remat.h"
#include "runtime/step_context.h"

// A layer's name, weights and parts.
namespace lockstep {
namespace {

std::atomic<DType> default_compute_dtype = DType::Float32;
thread_local bool skipping_initializers = false;

/// A large weight is drawn when it is needed, so that a model can be explained without it.
void initialize_weight(const Variable& weight, const Initializer& initializer) {
  constexpr int64_t kLeastDeferredBytes = 16 << 20;
  Variable::State& state = state_of(weight);
  const std::function<Array()> later =
      byte_size(state.type) >= kLeastDeferredBytes ? initializer.deferred(weight.shape()) : nullptr;
  later ? state.defer(later) : weight.set_value(initializer(weight.shape()));
}

DType dtype_of_policy(const std::string& policy) {
  require(policy == "float32" || policy == "mixed_bfloat16",
          "the dtype policy must be float32 or mixed_bfloat16, got \"{}\"", policy);
  return policy == "float32" ? DType::Float32 : DType::BFloat16;
}

void collect_layers(const Layer& layer, std::set<const LayerDefinition*>& seen,
                    std::vector<Layer>& found) {
  if (!seen.insert(&layer.definition()).second) return;
  found.push_back(layer);
  for (const auto& part : state_of(layer.definition()).parts)
    collect_layers(part.layer, seen, found);
}

}  // namespace

SkipInitializers::SkipInitializers() : previous_(std::exchange(skipping_initializers, true)) {}

SkipInitializers::~SkipInitializers() { skipping_initializers = previous_; }

std::vector<Layer> flatten_layers(const Layer& layer) {
  std::set<const LayerDefinition*> seen;
  std::vector<Layer> found;
  collect_layers(layer, seen, found);
  return found;
}

void expect_no_stray_layers(const Layer& model) {
  const std::vector<Layer> layers = flatten_layers(model);
  for (const Layer& layer : layers) {
    for (const Layer& called : state_of(layer.definition()).borrowed) {
      require(contains(layers, called),
              "layer \"{}\" calls \"{}\", whose weights would be neither trained nor saved; give "
              "it to add_layer, in the constructor or in build",
              layer.name(), called.name());
    }
  }
}

std::string next_layer_name(const std::string& class_name) {
  static std::mutex mutex;
  static std::map<std::string, int64_t> counts;
  const std::scoped_lock lock(mutex);
  const int64_t count = counts[class_name]++;
  return count == 0 ? snake_case(class_name) : text("{}_{}", snake_case(class_name), count);
}

void set_dtype_policy(const std::string& policy) {
  default_compute_dtype = dtype_of_policy(policy);
}

void LayerDefinition::State::Weight::set_own_options(const Regularizer& penalty,
                                                     const Constraint& limit) {
  regularizer = penalty;
  constraint = limit;
  has_own_options = true;
  state_of(variable).options.constraint = nullptr;
  if (constraint) state_of(variable).options.constraint = constraint;
}

LayerDefinition::LayerDefinition(std::string name) : state_(std::make_unique<State>()) {
  state_->named_by_user = !name.empty();
  state_->name = std::move(name);
  state_->compute_dtype = default_compute_dtype;
}

LayerDefinition::LayerDefinition(LayerDefinition&&) noexcept = default;
LayerDefinition::~LayerDefinition() = default;

DType LayerDefinition::compute_dtype() const { return state_->compute_dtype; }

bool LayerDefinition::trainable() const { return state_->trainable; }

Variable LayerDefinition::add_weight(const std::string& name, const Shape& shape,
                                     const WeightOptions& options) {
  require(!contains(shape, kUnknown),
          "the weight \"{}\" would have shape {}; that size of the input must be known", name,
          shape);
  require(static_cast<bool>(options.initializer), "the weight \"{}\" has no initializer", name);
  Variable variable = zero_variable({DType::Float32, shape}, name);
  if (!skipping_initializers) initialize_weight(variable, options.initializer);
  state_of(variable).options.trainable = options.trainable && state_->trainable;
  if (options.constraint) state_of(variable).options.constraint = options.constraint;
  state_->weights.push_back(State::Weight{variable, options.regularizer, options.trainable,
                                          options.constraint, state_->weights.size()});
  restore_weight_extras(*state_, state_->weights.back());
  std::stable_partition(state_->weights.begin(), state_->weights.end(),
                        [](const State::Weight& weight) { return weight.trainable; });
  return variable;
}

Layer LayerDefinition::add_layer(const std::string& attribute, const Layer& layer) {
  for (const State::Part& part : state_->parts) {
    require(part.attribute != attribute,
            "add_layer was given the attribute \"{}\" twice; each part needs its own", attribute);
  }
  if (!state_->trainable) layer.set_trainable(false);
  state_->parts.push_back({attribute, layer});
  restore_part_extras(*state_, state_->parts.back());
  return layer;
}

void LayerDefinition::add_loss(const Tensor& loss) const {
  require(may_add_loss(),
          "cannot add a loss inside the body of a loop, cond or remat; return it from there");
  StepContext::current().added_losses.emplace_back(this, sum(cast(loss, DType::Float32)));
}

Layer::Layer(std::shared_ptr<LayerDefinition> definition) : definition_(std::move(definition)) {
  require(definition_ != nullptr, "a layer needs a definition");
  if (name().empty()) state_of(*definition_).name = next_layer_name(class_name());
}

const std::string& Layer::name() const { return state_of(*definition_).name; }
std::string Layer::class_name() const { return definition_->class_name(); }
bool Layer::built() const { return state_of(*definition_).built; }
bool Layer::trainable() const { return state_of(*definition_).trainable; }

void Layer::set_trainable(bool trainable) const {
  for (const Layer& layer : flatten_layers(*this)) {
    state_of(*layer.definition_).trainable = trainable;
    for (const auto& weight : state_of(*layer.definition_).weights)
      state_of(weight.variable).options.trainable = trainable && weight.trainable;
  }
}

void Layer::set_dtype_policy(const std::string& policy) const {
  for (const Layer& layer : flatten_layers(*this))
    state_of(*layer.definition_).compute_dtype = dtype_of_policy(policy);
}

void Layer::set_remat(bool remat) const { state_of(*definition_).remat = remat; }

std::vector<Layer> Layer::layers() const {
  std::vector<Layer> inside;
  for (const auto& part : state_of(*definition_).parts) inside.push_back(part.layer);
  return inside;
}

Layer Layer::get_layer(const std::string& name) const {
  std::vector<std::string> names;
  for (const Layer& layer : layers()) {
    if (layer.name() == name) return layer;
    names.push_back(layer.name());
  }
  fail(R"("{}" has no layer named "{}"; it has: {})", this->name(), name, join(names));
}

std::vector<Variable> Layer::weights() const {
  std::vector<Variable> found;
  for (const Layer& layer : flatten_layers(*this)) {
    for (const auto& weight : state_of(*layer.definition_).weights)
      found.push_back(weight.variable);
  }
  return found;
}

std::vector<Variable> Layer::trainable_variables() const {
  std::vector<Variable> found = weights();
  std::erase_if(found, [](const Variable& variable) { return !variable.trainable(); });
  return found;
}

std::vector<Array> Layer::get_weights() const {
  std::vector<Array> values;
  for (const Variable& variable : weights()) values.push_back(variable.value());
  return values;
}

void Layer::set_weights(const std::vector<Array>& values) const {
  const std::vector<Variable> variables = weights();
  require(values.size() == variables.size(), "\"{}\" has {} weights, but {} were given", name(),
          variables.size(), values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    require(values[i].shape() == variables[i].shape(),
            "weight {} of \"{}\" ({}) has shape {}, but the value has shape {}", i, name(),
            variables[i].name(), variables[i].shape(), values[i].shape());
  }
  for (size_t i = 0; i < values.size(); ++i) variables[i].set_value(values[i]);
}

int64_t Layer::count_params() const {
  int64_t count = 0;
  for (const Variable& variable : weights()) count += variable.shape().elements();
  return count;
}

void Layer::set_weight_options(const Variable& weight, const WeightOptions& options) const {
  const auto differs = [](const auto& before, const auto& now) {
    return holds_unsaveable(now.to_config()) || before.to_config() != now.to_config();
  };
  for (const Layer& layer : flatten_layers(*this)) {
    LayerDefinition::State& state = state_of(*layer.definition_);
    for (auto& own : state.weights) {
      if (own.variable != weight) continue;
      state_of(weight).options.trainable = options.trainable;
      if (!differs(own.regularizer, options.regularizer) &&
          !differs(own.constraint, options.constraint))
        return;
      own.set_own_options(options.regularizer, options.constraint);
      ++state.revision;
      return;
    }
  }
  fail(R"("{}" is not among the weights of "{}")", weight.name(), name());
}

std::vector<Variable> Layer::running_state() const { return state_of(*definition_).running_state; }

Tensor Layer::regularization_loss() const {
  Tensor total = zeros({});
  for (const Layer& layer : flatten_layers(*this)) {
    for (const auto& weight : state_of(*layer.definition_).weights) {
      if (weight.regularizer && weight.variable.trainable())
        total = total + weight.regularizer(weight.variable);
    }
    for (const auto& [owner, loss] : StepContext::current().added_losses) {
      if (owner == layer.definition_.get()) total = total + loss;
    }
  }
  return total;
}

void Layer::reset_state() const {
  for (const Layer& layer : flatten_layers(*this)) layer.definition_->reset_state();
}

}  // namespace lockstep
