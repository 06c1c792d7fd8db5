#include "nn/optimizers/optimizer.h"

#include <cmath>

#include "backend/reference/interpreter.h"
#include "graph/trace.h"
#include "nn/optimizers/update_probe.h"
#include "runtime/step_context.h"

namespace lockstep {
namespace {

constexpr const char* kAverageSlot = "average";
constexpr const char* kAccumulatorSlot = "gradient_accumulator";

bool is_set(const std::optional<double>& limit) { return limit.value_or(0) > 0; }

void clip_gradients(std::vector<Gradient>& gradients, const CommonOptimizerOptions& options) {
  Tensor squares = zeros({});
  if (is_set(options.global_clipnorm)) {
    for (const Gradient& gradient : gradients) squares = squares + sum(square(gradient.value));
  }
  for (Gradient& gradient : gradients) {
    Tensor& value = gradient.value;
    if (is_set(options.clipvalue)) value = clip(value, -*options.clipvalue, *options.clipvalue);
    if (is_set(options.clipnorm))
      value = value * (*options.clipnorm / maximum(sqrt(sum(square(value))), *options.clipnorm));
    if (is_set(options.global_clipnorm))
      value = value * (*options.global_clipnorm / maximum(sqrt(squares), *options.global_clipnorm));
  }
}

thread_local UpdateProbe* current_probe = nullptr;

/// Keras has no schedule that starts late, so an optimizer that has trained climbs a staircase.
LearningRate warming_up(double rate, int64_t steps, int64_t first_step) {
  if (steps <= 1) return rate;
  if (first_step == 0) {
    return PolynomialDecay({.initial_learning_rate = rate / static_cast<double>(steps),
                            .decay_steps = steps - 1,
                            .end_learning_rate = rate});
  }
  const int64_t stairs = std::min<int64_t>(steps, 32);
  PiecewiseConstantDecayOptions options;
  for (int64_t stair = 1; stair <= stairs; ++stair) {
    if (stair < stairs) options.boundaries.emplace_back(first_step + steps * stair / stairs - 1);
    options.values.push_back(rate * static_cast<double>(stair) / static_cast<double>(stairs));
  }
  return PiecewiseConstantDecay(options);
}

}  // namespace

UpdateProbe::UpdateProbe(std::optional<Optimizer> subject, Tensor rate)
    : subject_(std::move(subject)),
      rate_(std::move(rate)),
      previous_(std::exchange(current_probe, this)) {}

UpdateProbe::~UpdateProbe() { current_probe = previous_; }

UpdateProbe* UpdateProbe::current() { return current_probe; }

struct Optimizer::State {
  Config description;
  CommonOptimizerOptions options;
  UpdateRule rule;
  /// Calls to `apply`. With gradient accumulation, only some of them update.
  Variable calls = zero_variable({DType::Int32, {}}, "iteration");
  Variable learning_rate{};
  Variable product{Array::full({}, 1), {.name = "product", .trainable = false}};
  /// Each entry holds its weight too, so that the key stays valid.
  std::map<std::pair<const Variable::State*, std::string>, std::pair<Variable, Variable>> slots{};
  std::vector<Variable> without_decay{};
  bool is_traced = false;

  int calls_per_update() const { return options.gradient_accumulation_steps.value_or(1); }

  const Variable& slot(const Variable& weight, const std::string& name) {
    auto& [owner, variable] = slots[{&state_of(weight), name}];
    if (!owner.defined()) {
      owner = weight;
      const bool is_of_rule = name != kAverageSlot && name != kAccumulatorSlot;
      const Shape shape = is_of_rule && rule.slot_shape != nullptr
                              ? rule.slot_shape(name, weight.shape())
                              : weight.shape();
      variable = zero_variable({weight.dtype(), shape}, weight.name() + "_" + name);
      if (is_of_rule && rule.initial_slot_value != 0)
        variable.set_value(Array::full(shape, rule.initial_slot_value));
    }
    return variable;
  }

  Tensor updates_so_far() const {
    return cast(calls_per_update() == 1 ? calls.read() : floor(calls / calls_per_update()),
                DType::Float32);
  }

  /// As in Keras, a schedule also counts the calls that only accumulate.
  Tensor current_rate() const {
    const LearningRate::Schedule& schedule = options.learning_rate.schedule();
    return schedule ? schedule(cast(calls, DType::Float32)) : learning_rate.read();
  }

  void accumulate(std::vector<Gradient>& gradients, const Tensor& is_update) {
    for (auto& [weight, value] : gradients) {
      const Variable& accumulator = slot(weight, kAccumulatorSlot);
      const Tensor total = accumulator + value;
      accumulator.assign(where(is_update, 0, total));
      value = total / calls_per_update();
    }
  }

  void update(const Gradient& gradient, const Tensor& rate, const Tensor& is_update) {
    const Variable& weight = gradient.variable;
    WeightUpdate step{weight, gradient.value, rate, updates_so_far() + 1, {}, {}};
    if (rule.factor) step.product = product;
    for (const auto& group : rule.slot_groups) {
      for (const std::string& name : group) step.slots[name] = slot(weight, name);
    }
    if (options.weight_decay && !contains(without_decay, weight))
      step.weight = step.weight - step.weight * *options.weight_decay * step.learning_rate;
    Tensor updated = where(is_update, rule.apply(step), weight);
    for (const auto& [name, value] : step.slots)
      slot(weight, name).assign(where(is_update, value, slot(weight, name)));
    if (options.use_ema) updated = follow_average(weight, updated);
    const auto& constraint = state_of(weight).options.constraint;
    weight.assign(constraint ? constraint(updated) : updated);
  }

  Tensor follow_average(const Variable& weight, const Tensor& updated) {
    const Variable& average = slot(weight, kAverageSlot);
    const Tensor momentum = where(equal(updates_so_far(), 0), 0, options.ema_momentum);
    average.assign(momentum * average + (1 - momentum) * updated);
    if (!options.ema_overwrite_frequency) return updated;
    return where(equal(mod(updates_so_far() + 1, *options.ema_overwrite_frequency), 0), average,
                 updated);
  }
};

const Catalog<Optimizer>& built_in_optimizers() {
  static const Catalog<Optimizer> catalog = {
      {{"SGD"}, from_options<SGD>},
      {{"RMSprop"}, from_options<RMSprop>},
      {{"Adam"}, from_options<Adam>},
      {{"AdamW"}, from_options<AdamW>},
      {{"Adamax"}, from_options<Adamax>},
      {{"Nadam"}, from_options<Nadam>},
      {{"Lamb"}, from_options<Lamb>},
      {{"Adagrad"}, from_options<Adagrad>},
      {{"Adadelta"}, from_options<Adadelta>},
      {{"Lion"}, from_options<Lion>},
      {{"Adafactor"}, from_options<Adafactor>},
  };
  return catalog;
}

std::shared_ptr<Optimizer::State> make_optimizer_state(Config description,
                                                       const CommonOptimizerOptions& common,
                                                       UpdateRule rule) {
  const std::array limits = {common.clipnorm, common.clipvalue, common.global_clipnorm};
  require(std::count_if(limits.begin(), limits.end(), is_set) <= 1,
          "only one of clipnorm, clipvalue and global_clipnorm can be set");
  auto state = std::make_shared<Optimizer::State>(
      Optimizer::State{std::move(description), common, std::move(rule)});
  if (!common.learning_rate.schedule()) {
    state->learning_rate = Variable(Array::full({}, common.learning_rate.value()),
                                    {.name = "learning_rate", .trainable = false});
  }
  return state;
}

Optimizer Optimizer::from_config(const Config& config) {
  return make_from_catalog(built_in_optimizers(), "optimizer", config);
}

void Optimizer::apply(const std::vector<Gradient>& gradients) const {
  const Trace::Scope scope("optimizer");
  state_->is_traced = true;
  std::vector<Gradient> present;
  for (const auto& [variable, value] : gradients) {
    if (!value.defined()) continue;
    require(value.shape() == variable.shape(), "the gradient of \"{}\" has shape {}, not {}",
            variable.name(), value.shape(), variable.shape());
    present.push_back({variable, cast(value, promote(variable.dtype(), DType::Float32))});
  }
  require(gradients.empty() || !present.empty(),
          "the loss depends on none of the {} variables to train", gradients.size());
  UpdateProbe* const probe = current_probe;
  const bool is_probed = probe != nullptr && probe->subject_ && probe->subject_->state_ == state_;
  if (is_probed) append(probe->gradients_, present);
  if (probe != nullptr && !probe->rate_.defined()) return;
  for (const Gradient& gradient : present)
    StepContext::current().finite_checks.note_update(gradient, is_set(state_->options.clipvalue));
  Tensor is_update = full({}, 1, DType::Bool);
  if (state_->calls_per_update() > 1) {
    is_update = equal(mod(state_->calls + 1, state_->calls_per_update()), 0);
    state_->accumulate(present, is_update);
  }
  clip_gradients(present, state_->options);
  if (const auto& factor = state_->rule.factor) {
    state_->product.assign(state_->product *
                           where(is_update, factor(state_->updates_so_far() + 1), 1));
  }
  for (const Gradient& gradient : present)
    state_->update(gradient, is_probed ? probe->rate_ : state_->current_rate(), is_update);
  state_->calls.assign(state_->calls + 1);
}

void Optimizer::exclude_from_weight_decay(const std::vector<Variable>& weights) const {
  require(!state_->is_traced,
          "exclude_from_weight_decay must come before the first step that uses the optimizer");
  append(state_->without_decay, weights);
}

bool Optimizer::is_excluded_from_weight_decay(const Variable& weight) const {
  return contains(state_->without_decay, weight);
}

double Optimizer::learning_rate() const {
  if (state_->learning_rate.defined()) return state_->learning_rate.value().item();
  // Not through a strategy, so that one host can ask without the others.
  const Graph schedule = trace_function({{DType::Float32, {}}}, [&](const TensorList& step) {
    return TensorList{state_->options.learning_rate.schedule()(step[0])};
  });
  return reference::evaluate(schedule, {state_->calls.value().astype(DType::Float32)})[0].item();
}

void Optimizer::set_learning_rate(double rate) const {
  require(state_->learning_rate.defined(),
          "the learning rate follows a schedule, so it cannot be set");
  require(rate >= 0 && std::isfinite(rate),
          "the learning rate must be a finite number of at least 0, got {}", rate);
  state_->learning_rate.set_value(Array::full({}, rate));
}

Optimizer Optimizer::with_learning_rate(double rate, int64_t warmup_steps) const {
  require(rate >= 0 && std::isfinite(rate),
          "the learning rate must be a finite number of at least 0, got {}", rate);
  require(warmup_steps >= 0 && warmup_steps <= INT32_MAX,
          "warmup_steps must be from 0 to {}, got {}", INT32_MAX, warmup_steps);
  CommonOptimizerOptions common = state_->options;
  common.learning_rate =
      warming_up(rate, warmup_steps, static_cast<int64_t>(state_->calls.value().item()));
  Config description = state_->description;
  Config options = description["config"];
  options.set("learning_rate", common.learning_rate.to_config());
  description.set("config", options);
  const std::shared_ptr<State> copy = make_optimizer_state(description, common, state_->rule);
  copy->without_decay = state_->without_decay;
  copy->calls.set_value(state_->calls.value());
  copy->product.set_value(state_->product.value());
  for (const auto& [key, slot] : state_->slots)
    copy->slot(slot.first, key.second).set_value(slot.second.value());
  return Optimizer(copy);
}

int64_t Optimizer::iterations() const {
  return static_cast<int64_t>(state_->calls.value().item()) / state_->calls_per_update();
}

std::vector<Variable> Optimizer::variables(const std::vector<Variable>& weights) const {
  std::vector<Variable> all = {state_->calls};
  if (state_->learning_rate.defined()) all.push_back(state_->learning_rate);
  std::vector<std::vector<std::string>> groups;
  if (state_->options.use_ema) groups.push_back({kAverageSlot});
  if (state_->calls_per_update() > 1) groups.push_back({kAccumulatorSlot});
  append(groups, state_->rule.slot_groups);
  for (const auto& group : groups) {
    for (const Variable& weight : weights) {
      for (const std::string& name : group) all.push_back(state_->slot(weight, name));
    }
  }
  if (state_->rule.factor && !weights.empty()) all.push_back(state_->product);
  return all;
}

void Optimizer::finalize(const std::vector<Variable>& weights) const {
  if (!state_->options.use_ema || state_->calls.value().item() == 0) return;
  for (const Variable& weight : weights) {
    if (state_->slots.contains({&state_of(weight), kAverageSlot}))
      weight.set_value(state_->slot(weight, kAverageSlot).value());
  }
}

Config Optimizer::to_config() const {
  Config description = state_->description;
  Config options = description["config"];
  if (state_->learning_rate.defined()) options.set("learning_rate", learning_rate());
  description.set("config", options);
  return description;
}

}  // namespace lockstep
