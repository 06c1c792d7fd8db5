#include <chrono>
#include <cmath>
#include <functional>

#include "core/fail.h"
#include "train/callbacks/progress.h"
#include "train/step_loop.h"

namespace lockstep {
namespace {

struct FitData {
  Dataset training;
  std::optional<Dataset> validation;
};

void check_fit_options(const Data& data, const FitOptions& options) {
  require(options.epochs >= 0 && options.initial_epoch >= 0,
          "epochs and initial_epoch must not be negative, got {} and {}", options.epochs,
          options.initial_epoch);
  require(options.validation_freq.is_valid(),
          "validation_freq must be a positive period, or a list of epochs counted from 1");
  require(options.validation_split >= 0 && options.validation_split < 1,
          "validation_split must be at least 0 and below 1, got {}", options.validation_split);
  require(options.validation_split == 0 || !data.dataset(),
          "validation_split needs arrays; for a dataset, give validation_data");
}

/// Targets are class numbers, or one-hot rows.
Element with_class_weights(Element batch, const std::map<int, double>& class_weight) {
  require(batch.y.size() == 1,
          "class_weight needs a model with one output, but the data has {} targets",
          batch.y.size());
  require(batch.sample_weight.empty(), "class_weight and sample_weight cannot be used together");
  const Shape& shape = batch.y.shape();
  const std::vector<float> targets = batch.y[0].to_vector();
  const int64_t width = shape.rank() > 1 ? shape.back() : 1;
  std::vector<double> weights;
  for (auto row = targets.begin(); row != targets.end(); row += width) {
    const int64_t label = width == 1 ? std::llrint(*row) : std::max_element(row, row + width) - row;
    const auto listed =
        std::in_range<int>(label) ? class_weight.find(static_cast<int>(label)) : class_weight.end();
    weights.push_back(listed == class_weight.end() ? 1 : listed->second);
  }
  batch.sample_weight = Array(weights, shape.rank() > 1 ? shape.axes(0, -1) : shape);
  return batch;
}

FitData split_data(const Model& model, Data data, const FitOptions& options) {
  check_fit_options(data, options);
  Data validation = options.validation_data;
  if (validation.empty() && options.validation_split > 0) {
    const Element whole = data.arrays();
    const int64_t rows = count_rows(whole);
    require(rows > 0, "the data is empty");
    const auto kept = static_cast<int64_t>(
        std::floor(static_cast<double>(rows) * (1 - options.validation_split)));
    require(kept > 0 && kept < rows,
            "a validation_split of {} leaves {} of {} rows for training and {} for validation",
            options.validation_split, kept, rows, rows - kept);
    const auto part = [&](int64_t first, int64_t last) {
      const Element some = whole.map([&](const Array& array) { return array.rows(first, last); });
      return Data(some.x, some.y, some.sample_weight);
    };
    data = part(0, kept);
    validation = part(kept, rows);
  }
  FitData split{to_batches(model, data, options.batch_size, options.shuffle), {}};
  if (!data.dataset() && options.steps_per_epoch) split.training = split.training.repeat();
  if (!options.class_weight.empty()) {
    split.training = split.training.map([weights = options.class_weight](const Element& batch) {
      return with_class_weights(batch, weights);
    });
  }
  if (!validation.empty()) {
    split.validation = with_context("validation data", [&] {
      return to_batches(model, validation, validation.dataset() ? std::nullopt : options.batch_size,
                        false);
    });
    expected_steps(*split.validation, options.validation_steps, "validation_steps");
  }
  return split;
}

void expect_same_weights_everywhere(const Model& model) {
  HostExchange& hosts = *model.state().hosts();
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

/// One call of `fit`.
class Training {
 public:
  Training(Model& model, const Data& data, const FitOptions& options)
      : model_(model),
        options_(options),
        data_(split_data(model, data, options)),
        pass_(options.initial_epoch),
        callbacks_(with_progress(options.callbacks, options.verbose), model, prepare()) {}

  History run() {
    model_.state().stop_requested = false;
    expect_same_weights_everywhere(model_);
    if (is_printing()) print_replicas(model_.compile_options().strategy, batch_rows_);
    callbacks_.call(&Callback::on_train_begin);
    for (int epoch = options_.initial_epoch;
         epoch < options_.epochs && !model_.state().is_stopped(); ++epoch) {
      if (!run_epoch(epoch)) break;
    }
    if (const auto& optimizer = model_.compile_options().optimizer)
      optimizer->finalize(model_.trainable_variables());
    callbacks_.call(&Callback::on_train_end, last_logs_);
    if (is_printing()) print_input_wait(history_);
    return history_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool is_printing() const {
    return options_.verbose != 0 && model_.compile_options().strategy.is_chief();
  }

  /// Returns the names of the step's logs.
  std::vector<std::string> trace(Phase phase, BatchStream& stream) {
    require(stream.has_next(), "the data is empty");
    return model_.state()
        .step_of(model_, phase)
        ->prepare(stream.peek().batches.front(), stream.peek().global_rows)
        .traced.output_names;
  }

  /// Traces the steps, so that a wrong shape or name is an error before anything trains.
  RunInfo prepare() {
    RunInfo run{options_.epochs, options_.initial_epoch,
                expected_steps(data_.training, options_.steps_per_epoch, "steps_per_epoch")};
    run.log_names = trace(Phase::Train, start_pass());
    batch_rows_ = whole_rows(stream_->peek());
    if (!data_.validation) return run;
    const Dataset& validation = *data_.validation;
    with_context("validation data", [&] {
      BatchStream sample(validation, {.peeking = true}, model_.state().hosts());
      for (const std::string& name : trace(Phase::Test, sample)) {
        run.log_names.push_back("val_" + name);
        history_.history["val_" + name];
      }
    });
    return run;
  }

  BatchStream& start_pass() {
    stream_.reset();
    stream_ = std::make_unique<BatchStream>(data_.training, Pass{pass_++}, model_.state().hosts());
    return *stream_;
  }

  /// False if the data ran out.
  bool run_epoch(int epoch) {
    const Clock::time_point start = Clock::now();
    if (!stream_->has_next() && !start_pass().has_next()) return warn_of_short_data();
    callbacks_.call(&Callback::on_epoch_begin, epoch);
    StepLoop loop{model_, Phase::Train, callbacks_, history_.steps};
    loop.run(*stream_, options_.steps_per_epoch);
    history_.steps = loop.total_steps;
    history_.input_wait_seconds += loop.input_wait_seconds;
    const bool stopped = model_.state().is_stopped();
    if (loop.logs.names().empty() && stopped) return true;
    const bool ran_out = loop.steps < options_.steps_per_epoch.value_or(0) && !stopped;

    Logs logs = loop.logs;
    if (data_.validation && options_.validation_freq.includes(epoch + 1)) {
      logs.merge(with_context("validation",
                              [&] {
                                return run_evaluation(model_, *data_.validation,
                                                      options_.validation_steps, callbacks_);
                              }),
                 "val_");
    }
    history_.epoch_seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    callbacks_.call(&Callback::on_epoch_end, epoch, logs);
    record(epoch, logs);
    return !ran_out || warn_of_short_data();
  }

  void record(int epoch, const Logs& logs) {
    history_.epochs.push_back(epoch);
    for (const std::string& name : logs.names()) {
      if (logs.array(name).size() == 1) history_.history[name];
    }
    for (auto& [name, values] : history_.history) {
      values.resize(history_.epochs.size());
      if (logs.has(name)) values.back() = logs[name];
    }
    last_logs_ = logs;
  }

  bool warn_of_short_data() const {
    const int64_t epochs = options_.epochs - options_.initial_epoch;
    const std::string needed =
        options_.steps_per_epoch
            ? text("{} epochs of {} steps need {} batches", epochs, *options_.steps_per_epoch,
                   epochs * *options_.steps_per_epoch)
            : text("{} epochs need as many passes over it", epochs);
    warn(
        text("the data ran out after {} batches, so training stopped: {}. Use repeat() on a "
             "dataset that can start again",
             history_.steps, needed));
    return false;
  }

  Model& model_;
  const FitOptions& options_;
  FitData data_;
  uint64_t pass_;
  int64_t batch_rows_ = 0;
  std::unique_ptr<BatchStream> stream_;
  History history_;
  Logs last_logs_;
  CallbackList callbacks_;
};

}  // namespace

bool Epochs::includes(int epoch) const {
  return period_ > 0 ? epoch % period_ == 0 : contains(listed_, epoch);
}

bool Epochs::is_valid() const {
  return period_ > 0 || (!listed_.empty() && *std::min_element(listed_.begin(), listed_.end()) > 0);
}

History Model::fit(const Data& data, const FitOptions& options) {
  return Training(*this, data, options).run();
}

History Model::fit(const Arrays& x, const Arrays& y, const FitOptions& options) {
  return fit(Data(x, y), options);
}

}  // namespace lockstep
