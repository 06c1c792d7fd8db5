#include "train/checkpoints/resumption.h"

#include "core/fail.h"
#include "core/random.h"
#include "nn/layer_state.h"

namespace lockstep {
namespace {

/// Not an Error, so that it passes unchanged through code that adds context to those.
struct ValidationCutShort : std::exception {
  explicit ValidationCutShort(int number) : signal(number) {}
  int signal;
};

void keep_progress(Checkpoint checkpoint, FitProgress& progress) {
  checkpoint.keep("epoch", progress.epoch);
  checkpoint.keep("in_epoch", progress.in_epoch);
  checkpoint.keep("steps_in_epoch", progress.steps_in_epoch);
  checkpoint.keep("seconds_in_epoch", progress.seconds_in_epoch);
  checkpoint.keep("logs", progress.logs);
  checkpoint.keep("next_pass", progress.next_pass);
  checkpoint.keep("was_stopped", progress.was_stopped);
  checkpoint.keep("ran_out_of_data", progress.ran_out_of_data);
}

// In arrays, since a long history would make the JSON slow to write.
void keep_history(Checkpoint checkpoint, History& history) {
  std::vector<std::string> names;
  std::vector<Array> arrays = {Array(history.epochs), Array(history.epoch_seconds)};
  for (const auto& [name, column] : history.history) {
    names.push_back(name);
    std::vector<double> pairs;
    for (const std::optional<double>& value : column)
      append(pairs, std::array{value ? 1.0 : 0.0, value.value_or(0)});
    arrays.emplace_back(pairs);
  }
  checkpoint.keep("steps", history.steps);
  checkpoint.keep("input_wait_seconds", history.input_wait_seconds);
  checkpoint.keep("names", names);
  checkpoint.keep("arrays", arrays);
  if (!checkpoint.is_restoring()) return;
  require(arrays.size() == 2 + names.size(), "its history has {} arrays for {} names",
          arrays.size(), names.size());
  history.epochs = arrays[0].to_vector<int>();
  history.epoch_seconds = arrays[1].to_vector<double>();
  for (size_t i = 0; i < names.size(); ++i) {
    const std::vector<double> pairs = arrays[2 + i].to_vector<double>();
    auto& column = history.history[names[i]] = {};
    for (size_t at = 0; at + 1 < pairs.size(); at += 2)
      column.push_back(pairs[at] != 0 ? std::optional(pairs[at + 1]) : std::nullopt);
  }
}

/// Which layers are frozen, which a callback may have changed.
void keep_frozen_layers(Checkpoint& checkpoint, const Model& model) {
  const std::vector<Layer> layers = flatten_layers(model);
  std::vector<int> trainable;
  for (const Layer& layer : layers) trainable.push_back(layer.trainable() ? 1 : 0);
  checkpoint.keep("trainable layers", trainable);
  require(trainable.size() == layers.size(), "it belongs to another model, of {} layers, not {}",
          trainable.size(), layers.size());
  for (size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].trainable() != (trainable[i] != 0)) layers[i].set_trainable(trainable[i] != 0);
  }
}

}  // namespace

Resumption::Resumption(Model& model, const FitData& data, const FitOptions& options,
                       FitProgress& progress)
    : model_(model),
      options_(options),
      progress_(progress),
      folder_(options.model_dir, state_of(model).hosts(), options.keep_checkpoints,
              model.compile_options().stop_on_nan),
      identity_(model, data, options),
      callbacks_(options.callbacks),
      saved_(folder_.newest()),
      requested_rate_(fixed_learning_rate()) {
  const auto& [rate_at_start, rate_at_end] = state_of(model).rates_of_last_fit;
  if (requested_rate_ == rate_at_end) requested_rate_ = rate_at_start;
  if (!saved_) return;
  saved_->restore([&](Checkpoint& checkpoint) {
    identity_.keep(checkpoint);
    keep_request(checkpoint);
  });
}

Resumption::~Resumption() {
  try {
    state_of(model_).rates_of_last_fit = {requested_rate_, fixed_learning_rate()};
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

std::optional<double> Resumption::fixed_learning_rate() const {
  const std::optional<Optimizer>& optimizer = model_.compile_options().optimizer;
  if (!optimizer || !optimizer->to_config()["config"]["learning_rate"].is_number())
    return std::nullopt;
  return optimizer->learning_rate();
}

// What the caller may change from one start to the next.
void Resumption::keep_request(Checkpoint& checkpoint) {
  std::optional<double> rate = requested_rate_;
  int64_t seed = current_random_seed();
  checkpoint.keep("requested learning rate", rate);
  checkpoint.keep("seed", seed);
  callbacks_.keep_list(checkpoint);
  if (!checkpoint.is_restoring()) return;
  has_new_rate_ = rate != requested_rate_;

  FitProgress reached;
  keep_progress(checkpoint.part("progress"), reached);
  require(reached.epoch + (reached.in_epoch ? 1 : 0) <= options_.epochs,
          "it has come to epoch {}, but epochs is {}", reached.epoch + (reached.in_epoch ? 1 : 0),
          options_.epochs);
  require(options_.initial_epoch <= reached.epoch, "it has done {} epochs, but initial_epoch is {}",
          reached.epoch, options_.initial_epoch);
  if (!model_.compile_options().strategy.is_chief()) return;
  if (has_new_rate_) {
    warn(text("this run started with a learning rate of {:.6g}, and goes on with {:.6g}",
              rate.value_or(0), requested_rate_.value_or(0)));
  }
  if (seed != current_random_seed()) {
    warn(text("this run goes on with the random numbers that it started with, not those of seed {}",
              current_random_seed()));
  }
}

void Resumption::keep_model(Checkpoint& checkpoint) {
  keep_frozen_layers(checkpoint, model_);
  checkpoint.keep("weights", model_);
  const std::vector<Variable> weights = model_.weights();
  std::vector<int> trained_places;
  for (int i = 0; i < count_of(is_trained_); ++i) {
    if (is_trained_[i]) trained_places.push_back(i);
  }
  checkpoint.keep("trained weights", trained_places);
  is_trained_.resize(weights.size());
  std::vector<Variable> trained;
  for (const int place : trained_places) {
    require(place >= 0 && place < count_of(weights), "it trained weight {} of {}", place,
            weights.size());
    is_trained_[place] = true;
    trained.push_back(weights[place]);
  }
  if (const std::optional<Optimizer>& optimizer = model_.compile_options().optimizer)
    Internals::keep_variables(checkpoint, "optimizer", optimizer->variables(trained));
  for (const auto& [phase, sample] : samples_) {
    const std::shared_ptr<CompiledStep> step = state_of(model_).step_of(model_, phase);
    step->traced(sample.batches.front(), sample.global_rows);
    Internals::keep_step(checkpoint, phase == Phase::Train ? "train_step" : "test_step", *step);
  }
}

void Resumption::keep_state(Checkpoint& checkpoint) {
  keep_model(checkpoint);
  keep_progress(checkpoint.part("progress"), progress_);
  keep_history(checkpoint.part("history"), progress_.history);
  checkpoint.keep("positions", positions_);
  callbacks_.keep_states(checkpoint);
}

void Resumption::restore() {
  restore_state();
  if (saved_ && model_.compile_options().strategy.is_chief())
    callbacks_.report_dropped(*saved_->contents);
}

void Resumption::restore_state() {
  if (!saved_) return;
  saved_->restore([&](Checkpoint& checkpoint) { keep_state(checkpoint); });
  // Unless each has its own share, hosts are all at one place, however many there were.
  const size_t host = model_.compile_options().strategy.host_index();
  progress_.position = positions_.empty() ? std::nullopt : positions_[host % positions_.size()];
  if (callbacks_.have_changed()) progress_.was_stopped = false;
  if (has_new_rate_ && requested_rate_) model_.optimizer().set_learning_rate(*requested_rate_);
  saved_step_ = progress_.history.steps;
}

void Resumption::finish_restoring() {
  if (progress_.in_epoch) restore_state();
  saved_.reset();
}

void Resumption::save() {
  const int64_t own = progress_.position.value_or(-1);
  positions_.clear();
  for (const auto& words : state_of(model_).hosts()->gather(
           {static_cast<int32_t>(own >> 31), static_cast<int32_t>(own & INT32_MAX)})) {
    const int64_t position = int64_t{words[0]} * (int64_t{1} << 31) + words[1];
    positions_.push_back(position < 0 ? std::nullopt : std::optional(position));
  }
  folder_.save(progress_.history.steps, [&](Checkpoint& checkpoint) {
    identity_.keep(checkpoint);
    keep_request(checkpoint);
    keep_state(checkpoint);
  });
  saved_step_ = progress_.history.steps;
  is_saved_ = true;
}

void Resumption::between_steps(int signal) {
  if (is_trained_.empty() || progress_.steps_in_epoch == 0) {
    const std::vector<Variable> weights = model_.weights();
    is_trained_.resize(weights.size());
    for (size_t i = 0; i < weights.size(); ++i)
      is_trained_[i] = is_trained_[i] || weights[i].trainable();
  }
  const int64_t steps = progress_.history.steps;
  folder_.check_last_write();
  const bool is_due = options_.checkpoint_every && steps % *options_.checkpoint_every == 0;
  is_saved_ = false;
  if (signal != 0 || (is_due && steps != saved_step_)) save();
  if (signal != 0) folder_.exit_on(signal);
}

Logs Resumption::validate(
    const std::function<Logs(const std::function<void(int)>& between_steps)>& evaluate) {
  if (state_of(model_).is_stopped()) return evaluate({});
  std::vector<std::pair<Variable, Array>> before;
  for (const Variable& variable :
       state_of(model_).step_of(model_, Phase::Test)->changed_variables()) {
    if (!state_of(variable).accumulates_metric) before.emplace_back(variable, variable.value());
  }
  try {
    return evaluate([&](int signal) {
      folder_.check_last_write();
      if (signal != 0) throw ValidationCutShort(signal);
    });
  } catch (const ValidationCutShort& cut) {
    for (const auto& [variable, value] : before) variable.set_value(value);
    save();
    folder_.exit_on(cut.signal);
  }
}

void Resumption::after_epoch() {
  is_saved_ = false;
  if (!options_.checkpoint_every) save();
}

void Resumption::finish() {
  if (!is_saved_ && progress_.history.steps > 0) save();
  folder_.wait();
  if (const int signal = folder_.poll(); signal != 0) folder_.exit_on(signal);
}

}  // namespace lockstep
