#include <chrono>
#include <functional>

#include "core/fail.h"
#include "train/callbacks/progress.h"
#include "train/checkpoints/resumption.h"
#include "train/step_loop.h"

namespace lockstep {
namespace {

void expect_same_weights_everywhere(const Model& model) {
  HostExchange& hosts = *state_of(model).hosts();
  if (hosts.layout().hosts() == 1) return;
  HostExchange::Words digest = {0};
  for (const Variable& weight : model.weights()) {
    const Array value = weight.value();
    const size_t hash = std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(value.bytes()), value.byte_size()});
    digest[0] = static_cast<int32_t>(static_cast<uint32_t>(digest[0]) * 31 + hash);
  }
  require(hosts.agree(digest),
          "the hosts start from different weights; build the model after the same set_random_seed, "
          "or load the same file");
}

void report_replay(const Dataset& batches, int64_t position, bool is_printing) {
  Recipe recipe;
  source_of(batches).describe(recipe);
  if (position > 0 && recipe.one_shot) {
    warn(
        text("a generator cannot seek, so its first {} batches are taken to be those of the "
             "earlier run, and dropped",
             position));
  } else if (position > 0 && recipe.replays && is_printing) {
    print_replay(position);
  }
}

/// Fills the row of the last epoch. A log of several values has a column for each: "f1_score[0]".
void add_to_history(History& history, const Logs& logs) {
  for (const std::string& name : logs.names()) {
    const std::vector<double> values = logs.array(name).to_vector<double>();
    if (values.size() != 1) history.history.erase(name);
    for (size_t i = 0; i < values.size(); ++i) {
      auto& column = history.history[values.size() == 1 ? name : text("{}[{}]", name, i)];
      column.resize(history.epochs.size());
      column.back() = values[i];
    }
  }
  for (auto& entry : history.history) entry.second.resize(history.epochs.size());
}

/// One call of `fit`.
class Training {
 public:
  Training(Model& model, const Data& data, const FitOptions& options)
      : model_(model),
        options_(options),
        data_(split_data(model, data, options)),
        progress_{.epoch = options.initial_epoch, .next_pass = options.initial_epoch},
        resumption_(options.model_dir.empty()
                        ? nullptr
                        : std::make_unique<Resumption>(model, data_, options, progress_)),
        callbacks_(with_progress(options.callbacks, options.verbose), model, prepare()) {}

  // Before the folder is given up.
  ~Training() { state_of(model_).log_writer.finish_or_warn(); }

  History run() {
    state_of(model_).stop_requested = false;
    if (!is_resuming()) expect_same_weights_everywhere(model_);
    if (is_printing())
      print_replicas(model_.compile_options().strategy, batch_rows_, to_string(sharding_));
    callbacks_.call(&Callback::on_train_begin);
    if (is_resuming()) resume();
    while (!is_over() && !state_of(model_).is_stopped()) run_epoch();
    // Before the weights are finalized, so that more epochs can follow as if without a break.
    if (resumption_) resumption_->finish();
    if (const auto& optimizer = model_.compile_options().optimizer)
      optimizer->finalize(model_.trainable_variables());
    state_of(model_).log_writer.finish();
    callbacks_.call(&Callback::on_train_end, progress_.logs);
    if (is_printing()) print_input_wait(progress_.history, options_.slow_input_advice);
    return progress_.history;
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool is_printing() const {
    return options_.verbose != 0 && model_.compile_options().strategy.is_chief();
  }

  bool is_resuming() const { return resumption_ && resumption_->has_checkpoint(); }

  bool is_over() const {
    return progress_.epoch >= options_.epochs || progress_.was_stopped || progress_.ran_out_of_data;
  }

  /// Returns the names of the step's logs.
  std::vector<std::string> trace(Phase phase, BatchStream& stream) {
    require(stream.has_next(), "the data is empty");
    const BatchGroup& sample = stream.peek();
    if (resumption_) resumption_->set_sample(phase, sample);
    const CompiledStep::Variant& variant =
        state_of(model_)
            .step_of(model_, phase)
            ->prepare(sample.batches.front(), sample.global_rows);
    if (phase == Phase::Train) {
      batch_rows_ = whole_rows(sample);
      sharding_ = variant.sharding;
    }
    return variant.traced.output_names;
  }

  std::vector<std::string> trace_on_first_batch(Phase phase, const Dataset& batches) {
    BatchStream sample(batches, {.peeking = true}, state_of(model_).hosts());
    return trace(phase, sample);
  }

  /// Traces the steps, so that a wrong shape or name is an error before anything trains.
  RunInfo prepare() {
    RunInfo run{options_.epochs, options_.initial_epoch,
                expected_steps(data_.training, options_.steps_per_epoch, "steps_per_epoch")};
    run.has_checkpoints = resumption_ != nullptr;
    run.log_names = is_resuming() ? trace_on_first_batch(Phase::Train, data_.training)
                                  : trace(Phase::Train, start_pass());
    if (!data_.validation) return run;
    const Dataset& validation = *data_.validation;
    with_context("validation data", [&] {
      for (const std::string& name : trace_on_first_batch(Phase::Test, validation)) {
        run.log_names.push_back("val_" + name);
        progress_.history.history["val_" + name];
      }
    });
    return run;
  }

  BatchStream& open_pass(int64_t number, int64_t position) {
    stream_.reset();
    stream_ = std::make_unique<BatchStream>(data_.training, Pass{static_cast<uint64_t>(number)},
                                            state_of(model_).hosts(), position);
    progress_.position = position;
    return *stream_;
  }

  BatchStream& start_pass() { return open_pass(progress_.next_pass++, 0); }

  void resume() {
    resumption_->restore();
    if (is_printing()) print_resumption(progress_.history.steps, progress_.epoch, is_over());
    if (is_over() || !progress_.position) return;
    if (model_.compile_options().strategy.is_chief())
      report_replay(data_.training, *progress_.position, is_printing());
    open_pass(progress_.next_pass - 1, *progress_.position);
  }

  void run_epoch() {
    const Clock::time_point start = Clock::now();
    const auto seconds = [start, before = progress_.seconds_in_epoch] {
      return before + std::chrono::duration<double>(Clock::now() - start).count();
    };
    const bool has_data = stream_ && (progress_.in_epoch || stream_->has_next());
    if (!has_data && !start_pass().has_next()) return end_for_lack_of_data();
    callbacks_.call(&Callback::on_epoch_begin, progress_.epoch);
    if (is_resuming()) resumption_->finish_restoring();
    const bool has_trained = run_steps(seconds);
    progress_.was_stopped = state_of(model_).is_stopped();
    if (!has_trained && progress_.was_stopped) return;
    const bool ran_out =
        progress_.steps_in_epoch < options_.steps_per_epoch.value_or(0) && !progress_.was_stopped;
    if (data_.validation && options_.validation_freq.includes(progress_.epoch + 1))
      progress_.logs.merge(validate(*data_.validation), "val_");
    end_epoch(seconds());
    if (ran_out) end_for_lack_of_data();
    if (resumption_) resumption_->after_epoch();
  }

  /// Returns whether the epoch has had a step.
  bool run_steps(const std::function<double()>& seconds) {
    History& history = progress_.history;
    StepLoop loop{model_, Phase::Train, callbacks_, history.steps};
    loop.steps = progress_.steps_in_epoch;
    loop.position = progress_.position.value_or(0);
    if (loop.steps > 0) loop.logs = progress_.logs;
    const auto note_progress = [&] {
      history.steps = loop.total_steps;
      history.input_wait_seconds += std::exchange(loop.input_wait_seconds, 0);
      progress_.steps_in_epoch = loop.steps;
      progress_.seconds_in_epoch = seconds();
      progress_.position = loop.position;
      if (!loop.logs.names().empty()) progress_.logs = loop.logs;
    };
    if (resumption_) {
      loop.period = options_.checkpoint_every.value_or(0);
      loop.between_calls = [&](int signal) {
        note_progress();
        resumption_->between_steps(signal);
      };
    }
    progress_.in_epoch = true;
    loop.run(*stream_, options_.steps_per_epoch);
    note_progress();
    return !loop.logs.names().empty();
  }

  Logs validate(const Dataset& batches) {
    const auto evaluate = [&](const std::function<void(int)>& between_calls) {
      return with_context("validation", [&] {
        return run_evaluation(model_, batches, options_.validation_steps, callbacks_,
                              between_calls);
      });
    };
    return resumption_ ? resumption_->validate(evaluate) : evaluate({});
  }

  void end_epoch(double seconds) {
    History& history = progress_.history;
    Logs& logs = progress_.logs;
    history.epoch_seconds.push_back(seconds);
    if (!options_.steps_per_epoch && !progress_.was_stopped) {
      stream_.reset();
      progress_.position.reset();
    }
    callbacks_.call(&Callback::on_epoch_end, progress_.epoch, logs);
    history.epochs.push_back(progress_.epoch++);
    add_to_history(history, logs);
    progress_.in_epoch = false;
    progress_.steps_in_epoch = 0;
    progress_.seconds_in_epoch = 0;
    progress_.was_stopped = state_of(model_).is_stopped();
  }

  void end_for_lack_of_data() {
    progress_.ran_out_of_data = true;
    const int64_t epochs = options_.epochs - options_.initial_epoch;
    const std::string needed =
        options_.steps_per_epoch
            ? text("{} epochs of {} steps need {} batches", epochs, *options_.steps_per_epoch,
                   epochs * *options_.steps_per_epoch)
            : text("{} epochs need as many passes over it", epochs);
    warn(
        text("the data ran out after {} batches, so training stopped: {}. Use repeat() on a "
             "dataset that can start again",
             progress_.history.steps, needed));
  }

  Model& model_;
  const FitOptions& options_;
  FitData data_;
  FitProgress progress_;
  std::unique_ptr<Resumption> resumption_;
  int64_t batch_rows_ = 0;
  Sharding sharding_ = Sharding::None;
  std::unique_ptr<BatchStream> stream_;
  CallbackList callbacks_;
};

}  // namespace

History Model::fit(const Data& data, const FitOptions& options) {
  return Training(*this, data, options).run();
}

History Model::fit(const Arrays& x, const Arrays& y, const FitOptions& options) {
  return fit(Data(x, y), options);
}

}  // namespace lockstep
