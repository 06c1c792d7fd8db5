#include <iostream>
#include <typeinfo>

#include "core/fail.h"
#include "data/source.h"
#include "nn/host_stage.h"
#include "nn/network.h"
#include "train/compile_config.h"
#include "train/model_state.h"

namespace lockstep {
namespace {

/// Changes whenever a trace of the model would.
std::string describe_structure(const Model& model) {
  std::string description = typeid(model).name();
  for (const Layer& layer : flatten_layers(model)) {
    description +=
        static_cast<char>('a' + static_cast<int>(state_of(layer.definition()).compute_dtype) * 2 +
                          (layer.trainable() ? 1 : 0));
    description += std::to_string(state_of(layer.definition()).revision);
    if (state_of(layer.definition()).remat) description += 'R';
    for (const auto& weight : state_of(layer.definition()).weights)
      description += weight.variable.trainable() ? '+' : '-';
  }
  return description;
}

Logs trace_phase(Model& model, Phase phase, const Batch& batch) {
  StepContext::current().finite_checks.is_on = model.compile_options().stop_on_nan;
  if (phase == Phase::Test) return model.test_step(batch);
  Logs logs;
  if (phase == Phase::Predict) {
    const Tensors outputs = model.predict_step(batch);
    for (size_t i = 0; i < outputs.size(); ++i)
      logs.set(outputs.names().empty() ? text("#{}", i) : outputs.names()[i], outputs[i]);
    return logs;
  }
  logs = model.train_step(batch);
  for (const std::string& name : logs.names()) {
    if (!name.ends_with("loss") || !model.compile_options().stop_on_nan) continue;
    StepContext::current().add_check(is_finite(logs.tensor(name)), logs.tensor(name),
                                     {"the " + name + " is {}", true});
  }
  return logs;
}

/// Nothing if the model has no layer that reads its inputs on the host.
std::optional<HostStage> host_stage_of(const Model& model, const Data& data) {
  if (std::ranges::none_of(flatten_layers(model),
                           [](const Layer& layer) { return as_encoder(layer) != nullptr; }))
    return std::nullopt;
  build_for_data(model, data);
  HostStage stage(model);
  return stage.readings().empty() ? std::nullopt : std::optional(std::move(stage));
}

Logs run_one_batch(Model& model, Phase phase, const Element& given) {
  const Element batch = to_batch(model, given);
  const std::shared_ptr<CompiledStep> step = state_of(model).step_of(model, phase);
  const CompiledStep::Staged staged = step->stage({&batch, 1});
  step->reset_metrics();
  return step->run(staged);
}

/// Casts once what every step would otherwise cast: where that saves time, or where integers are
/// features that int32 might not hold.
Arrays cast_inputs(const Symbols& inputs, const Arrays& x) {
  if (inputs.size() != x.size() || (x.size() > 1 && !x.names().empty())) return x;
  size_t index = 0;
  return x.map([&](const Array& array) {
    const DType wanted = inputs[index++].dtype();
    return size_of(array.dtype()) >= size_of(wanted) ? array.astype(wanted) : array;
  });
}

}  // namespace

std::shared_ptr<CompiledStep> Model::State::step_of(Model& model, Phase phase) {
  if (std::string structure = describe_structure(model); structure != traced_structure) {
    steps = {};
    traced_structure = std::move(structure);
  }
  caller = &model;
  std::shared_ptr<CompiledStep>& step = steps[static_cast<size_t>(phase)];
  if (!step) step = new_step(model, phase, options.strategy);
  return step;
}

std::shared_ptr<CompiledStep> Model::State::new_step(Model& model, Phase phase,
                                                     const Strategy& strategy) {
  caller = &model;
  const auto trace = [this, phase](const Batch& batch) {
    const bool is_current = describe_structure(*caller) == traced_structure;
    Logs logs = trace_phase(*caller, phase, batch);
    // The weights that this trace has built are no reason for another.
    if (is_current) traced_structure = describe_structure(*caller);
    return logs;
  };
  return std::make_shared<CompiledStep>(
      strategy, trace, StepOptions{options.steps_per_execution, phase == Phase::Predict});
}

const std::shared_ptr<HostExchange>& Model::State::hosts() {
  if (!exchange) exchange = std::make_shared<HostExchange>(options.strategy);
  return exchange;
}

bool Model::State::is_stopped() { return hosts()->any(stop_requested); }

void build_for_data(const Model& model, const Data& data) {
  if (model.built() || as_network(model) == nullptr) return;
  std::vector<Shape> shapes;
  if (const std::optional<Dataset>& batches = data.dataset()) {
    for (const ArraySpec& input : batches->element_spec().x) shapes.push_back(input.shape);
  }
  for (const Array& input : data.arrays().x) shapes.push_back(input.shape());
  model.build(shapes);
}

Element to_batch(const Model& model, Element batch) {
  require(count_rows(batch) > 0, "the data is empty");
  if (const std::optional<HostStage> stage = host_stage_of(model, batch.x))
    batch.x = (*stage)(batch.x);
  return batch;
}

Dataset to_batches(const Model& model, const Data& data, std::optional<int64_t> batch_size,
                   bool shuffle) {
  const std::optional<HostStage> stage = host_stage_of(model, data);
  const auto through_stage = [&](const Dataset& batches) {
    if (!stage) return batches;
    return batches.map(
        [encode = *stage](const Element& batch) {
          return Element{encode(batch.x), batch.y, batch.sample_weight};
        },
        {.rowwise = stage->is_rowwise()});
  };
  if (const std::optional<Dataset>& batches = data.dataset()) {
    require(!batch_size, "batch_size is for arrays; a dataset brings its own batches");
    const auto cast = [inputs = model.inputs()](const Element& batch) {
      return Element{cast_inputs(inputs, batch.x), batch.y, batch.sample_weight};
    };
    return stage ? through_stage(*batches) : batches->map(cast, {.rowwise = true});
  }
  const Element& arrays = data.arrays();
  const Dataset rows = Dataset::from_arrays(
      stage ? arrays.x : cast_inputs(model.inputs(), arrays.x), arrays.y, arrays.sample_weight);
  constexpr int64_t kDefaultBatchSize = 32;
  return through_stage((shuffle && rows.size() > 0 ? rows.shuffle(rows.size()) : rows)
                           .batch(batch_size.value_or(kDefaultBatchSize)));
}

Model::Model(const Symbols& inputs, const Symbols& outputs, const std::string& name)
    : Model(make_functional(inputs, outputs, name)) {}

Model::Model(const Layer& network) : Layer(network), state_(std::make_shared<State>()) {}

void Model::compile(const CompileOptions& options) {
  require(options.steps_per_execution >= 0, "steps_per_execution must not be negative, got {}",
          options.steps_per_execution);
  state_->options = options;
  state_->compiled = true;
  state_->objective.emplace(runnable_part(options));
  if (options.optimizer) state_->unrunnable_optimizer = {};
  state_->steps = {};
  state_->exchange.reset();
}

const CompileOptions& Model::compile_options() const { return state_->options; }

const Config& Model::notes() const { return state_->notes; }

void Model::set_notes(const Config& notes) { state_->notes = notes; }

const Optimizer& Model::optimizer() const {
  const std::optional<Optimizer>& optimizer = state_->options.optimizer;
  const std::string& reason = state_->unrunnable_optimizer.reason;
  require(reason.empty(), "the model has no optimizer that can be run, so give it another: {}",
          reason);
  if (!optimizer) fail("the model has no optimizer; compile it with one");
  return *optimizer;
}

Logs Model::train_step(const Batch& batch) {
  const Tensors predictions = (*this)(batch.x, {.training = true});
  const Tensor loss = compute_loss(batch, predictions);
  const std::vector<Variable> variables = trainable_variables();
  if (variables.empty()) warn("the model has no trainable weights");
  Logs logs = compute_metrics(batch, predictions, loss);
  optimizer().apply(gradients(loss, variables));
  return logs;
}

Logs Model::test_step(const Batch& batch) {
  const Tensors predictions = (*this)(batch.x);
  return compute_metrics(batch, predictions, compute_loss(batch, predictions));
}

Tensors Model::predict_step(const Batch& batch) { return (*this)(batch.x); }

Tensor Model::compute_loss(const Batch& batch, const Tensors& predictions) const {
  const Tensor loss = state_->objective->loss(batch, predictions, output_names());
  require(loss.defined() || !StepContext::current().added_losses.empty(),
          "the model has no loss; compile it with one");
  return loss.defined() ? loss + regularization_loss() : regularization_loss();
}

Logs Model::compute_metrics(const Batch& batch, const Tensors& predictions,
                            const Tensor& loss) const {
  return state_->objective->metrics(batch, predictions, output_names(), loss);
}

Logs Model::train_on_batch(const Arrays& x, const Arrays& y, const Arrays& sample_weight) {
  return run_one_batch(*this, Phase::Train, {x, y, sample_weight});
}

Logs Model::test_on_batch(const Arrays& x, const Arrays& y, const Arrays& sample_weight) {
  return run_one_batch(*this, Phase::Test, {x, y, sample_weight});
}

void Model::stop_training() { state_->stop_requested = true; }

Symbols Model::inputs() const {
  return as_network(*this) != nullptr ? as_network(*this)->inputs() : Symbols();
}

Symbols Model::outputs() const {
  return as_network(*this) != nullptr ? as_network(*this)->outputs() : Symbols();
}

std::vector<std::string> Model::output_names() const {
  return as_network(*this) != nullptr ? as_network(*this)->output_names()
                                      : std::vector<std::string>();
}

std::vector<Layer> Model::host_layers(size_t input) const {
  const HostStage stage(*this);
  std::vector<Layer> layers;
  for (const HostStage::Reading& reading : stage.readings()) {
    if (reading.input == input) layers.push_back(reading.layer);
  }
  return layers;
}

void Model::summary() const { summary(std::cout); }

void Model::summary(std::ostream& out) const { out << summarize(*this) << std::flush; }

Sequential::Sequential(std::initializer_list<Part> parts, const std::string& name)
    : Model(make_sequential({parts.begin(), parts.end()}, name)) {}

void Sequential::add(const Part& part) { add_to_sequential(*this, part); }

}  // namespace lockstep
