#include "train/fit_data.h"

#include <cmath>

#include "core/fail.h"
#include "train/class_weights.h"
#include "train/step_loop.h"

namespace lockstep {
namespace {

void check_fit_options(const Data& data, const FitOptions& options) {
  require(options.epochs >= 0 && options.initial_epoch >= 0,
          "epochs and initial_epoch must not be negative, got {} and {}", options.epochs,
          options.initial_epoch);
  require(options.checkpoint_every.value_or(1) > 0, "checkpoint_every must be positive, got {}",
          options.checkpoint_every.value_or(0));
  require(!options.checkpoint_every || !options.model_dir.empty(),
          "checkpoint_every needs a model_dir for the checkpoints");
  require(!options.balance_classes || options.class_weight.empty(),
          "give class_weight or balance_classes, not both");
  require(options.validation_freq.is_valid(),
          "validation_freq must be a positive period, or a list of epochs counted from 1");
  require(options.validation_split >= 0 && options.validation_split < 1,
          "validation_split must be at least 0 and below 1, got {}", options.validation_split);
  require(options.validation_split == 0 || !data.dataset(),
          "validation_split needs arrays; for a dataset, give validation_data");
}

}  // namespace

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
  const Survey survey{model, data, options.steps_per_epoch};
  for (const std::string& sentence : adapt_layers(survey)) warn(sentence);
  FitData split{to_batches(model, data, options.batch_size, options.shuffle),
                {},
                options.balance_classes ? balance_classes(survey) : options.class_weight};
  if (!data.dataset() && options.steps_per_epoch) split.training = split.training.repeat();
  if (!split.class_weight.empty())
    split.training = with_class_weights(split.training, model, split.class_weight);
  if (!validation.empty()) {
    split.validation = with_context("validation data", [&] {
      return to_batches(model, validation, validation.dataset() ? std::nullopt : options.batch_size,
                        false);
    });
    expected_steps(*split.validation, options.validation_steps, "validation_steps");
  }
  return split;
}

bool Epochs::includes(int epoch) const {
  return period_ > 0 ? epoch % period_ == 0 : contains(listed_, epoch);
}

bool Epochs::is_valid() const {
  return period_ > 0 || (!listed_.empty() && *std::min_element(listed_.begin(), listed_.end()) > 0);
}

}  // namespace lockstep
