#include "nn/metrics/metric.h"

#include "nn/losses/loss.h"
#include "runtime/state.h"

namespace lockstep {
namespace {

/// Keras takes the mean within each example first, so every example counts by its own weight.
std::vector<Tensor> mean_totals(const Tensor& values, const Tensor& mask,
                                const Tensor& sample_weight) {
  Tensor weighted = cast(values, DType::Float32);
  Tensor weights = ones_like(weighted);
  if (sample_weight.defined()) weights = weights * weights_for(values, sample_weight);
  if (mask.defined()) {
    weights = where(weights_for(values, mask), weights, 0);
    weighted = where(weights_for(values, mask), weighted, 0);
  }
  const int64_t rows = values.rank() > 0 ? values.dim(0) : 1;
  const int64_t per_example = values.shape().elements() / rows;
  const bool is_weighted = sample_weight.defined() || mask.defined();
  return {sum(weighted * weights) / per_example,
          is_weighted ? sum(weights) / per_example : full({}, static_cast<double>(rows))};
}

MetricFormula mean_of(const PerExample& function) {
  require(function != nullptr, "a metric needs a function");
  return {[=](const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) {
            const Tensor values = function(y_true, y_pred);
            return mean_totals(values, combine_masks(values.mask(), y_pred.mask()), sample_weight);
          },
          [](const std::vector<Tensor>& totals) { return divide_no_nan(totals[0], totals[1]); }};
}

Metric mean_of_loss(const CatalogEntry<Loss>& entry, const Config& description) {
  const Config options = described_options(description);
  const Loss loss = entry.make(options);
  const std::string name =
      options["name"].is_text() ? options["name"].text() : snake_case(described_name(description));
  return {
      name,
      [=](const Tensor& y_true, const Tensor& y_pred) { return loss.per_example(y_true, y_pred); },
      description};
}

}  // namespace

struct Metric::State {
  std::string name;
  MetricFormula formula;
  Config description;
  std::vector<Variable> totals{};
};

const Catalog<Metric>& built_in_metrics() {
  static const Catalog<Metric> catalog = {
      {{"Accuracy"}, from_options<Accuracy>},
      {{"BinaryAccuracy"}, from_options<BinaryAccuracy>},
      {{"CategoricalAccuracy"}, from_options<CategoricalAccuracy>},
      {{"SparseCategoricalAccuracy"}, from_options<SparseCategoricalAccuracy>},
  };
  return catalog;
}

void metric_name_field(Fields& field, std::string& name) {
  field("name", name);
  field.ignore({"dtype"});
}

void MetricOptions::fields(Fields& field) { metric_name_field(field, name); }

Metric::Metric(std::string name, const PerExample& function, Config description)
    : Metric(std::move(name), mean_of(function), std::move(description)) {}

Metric::Metric(std::string name, MetricFormula formula, Config description)
    : state_(std::make_shared<State>(
          State{std::move(name), std::move(formula),
                description.is_null() ? unsaveable("metric") : std::move(description)})) {
  require(state_->formula.totals && state_->formula.result,
          "the metric \"{}\" needs both functions of its formula", state_->name);
}

Metric Metric::from_config(const Config& config) {
  const std::string name = described_name(config);
  if (config.is_text() && (same_name(name, "accuracy") || same_name(name, "acc")))
    return {name, accuracy_by_shape, config};
  const auto* const loss = find_entry(built_in_metrics(), name) == nullptr
                               ? find_entry(built_in_losses(), name)
                               : nullptr;
  Metric metric = loss != nullptr ? mean_of_loss(*loss, config)
                                  : make_from_catalog(built_in_metrics(), "metric", config);
  if (config.is_text()) {
    metric.state_->name = name;
    metric.state_->description = config;
  }
  return metric;
}

void Metric::update_state(const Tensor& y_true, const Tensor& y_pred,
                          const Tensors& sample_weight) const {
  const Tensor predictions =
      is_float(y_pred.dtype()) ? cast(y_pred, DType::Float32).with_mask(y_pred.mask()) : y_pred;
  const std::vector<Tensor> parts = with_context(text("metric \"{}\"", name()), [&] {
    return state_->formula.totals(y_true, predictions,
                                  sample_weight.empty() ? Tensor() : sample_weight.single());
  });
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i == state_->totals.size()) {
      state_->totals.push_back(zero_variable({DType::Float32, parts[i].shape()}, name()));
      state_->totals.back().state().accumulates_metric = true;
    }
    state_->totals[i].assign_add(parts[i]);
  }
}

Tensor Metric::result() const {
  require(!state_->totals.empty(), "the metric \"{}\" has no result before its first update",
          name());
  return state_->formula.result({state_->totals.begin(), state_->totals.end()});
}

void Metric::reset_state() const {
  for (const Variable& total : state_->totals) total.state().set_to_zero();
}

const std::string& Metric::name() const { return state_->name; }

const Config& Metric::to_config() const { return state_->description; }

Metric Metric::fresh() const { return {name(), state_->formula, state_->description}; }

Mean::Mean(const Options& options)
    : Metric(built_in_metric(
          "Mean", options,
          PerExample([](const Tensor& /*y_true*/, const Tensor& values) { return values; }))) {}

void Mean::update_state(const Tensor& values, const Tensors& sample_weight) const {
  Metric::update_state(values, values, sample_weight);
}

}  // namespace lockstep
