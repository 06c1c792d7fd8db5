#include "nn/metrics/metric.h"

#include "runtime/state.h"

namespace lockstep {
namespace {

/// Keras takes the mean within each example first, so every example counts by its own weight.
std::vector<Tensor> mean_totals(const Tensor& values, const Tensor& mask,
                                const Tensor& sample_weight) {
  Tensor weighted = cast(values, DType::Float32);
  Tensor weights = weight_of_each(weighted, sample_weight);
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

}  // namespace

MetricFormula mean_of(const PerExample& function) {
  require(function != nullptr, "a metric needs a function");
  return {[=](const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) {
            const Tensor values = function(y_true, y_pred);
            return mean_totals(values, combine_masks(values.mask(), y_pred.mask()), sample_weight);
          },
          [](const std::vector<Tensor>& totals) { return divide_no_nan(totals[0], totals[1]); }};
}

void expect_probabilities(const Tensor& y_pred, const std::vector<Tensor>& masks,
                          std::string_view metric, std::string_view cure) {
  refuse_where(outside_unit_interval(y_pred), masks, y_pred,
               text("{} needs probabilities from 0 to 1, but the model gave {{}}. For logits, {}, "
                    "or end the model in a sigmoid",
                    metric, cure));
}

struct Metric::State {
  std::string name;
  MetricFormula formula;
  Config description;
  std::vector<Variable> totals{};
  std::optional<Variable> origin{};

  Variable new_total(const Shape& shape, const std::string& suffix = {}) const {
    Variable total = zero_variable({DType::Float32, shape}, name + suffix);
    state_of(total).accumulates_metric = true;
    return total;
  }
};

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

void Metric::update_state(const Tensor& y_true, const Tensor& y_pred,
                          const Tensors& sample_weight) const {
  const Tensor predictions =
      is_float(y_pred.dtype()) ? cast(y_pred, DType::Float32).with_mask(y_pred.mask()) : y_pred;
  const Tensor weight = sample_weight.empty() ? Tensor() : sample_weight.single();
  const MetricFormula& formula = state_->formula;
  std::vector<Variable>& totals = state_->totals;
  std::vector<Tensor> parts = with_context(
      text("metric \"{}\"", name()), [&] { return formula.totals(y_true, predictions, weight); });
  while (totals.size() < parts.size())
    totals.push_back(state_->new_total(parts[totals.size()].shape()));
  if (formula.origin) {
    const Tensor offered = formula.origin(y_true, predictions, weight);
    const Variable kept =
        state_->origin ? *state_->origin : state_->new_total(offered.shape(), kMetricOrigin);
    state_->origin = kept;
    const Tensor origin = where(equal(totals.at(0), 0), offered, kept);
    kept.assign(origin);
    parts = formula.totals(aligned_targets(y_true, predictions) - origin,
                           (predictions - origin).with_mask(predictions.mask()), weight);
  }
  for (size_t i = 0; i < parts.size(); ++i) totals[i].assign_add(parts[i]);
}

Tensor Metric::result() const {
  require(!state_->totals.empty(), "the metric \"{}\" has no result before its first update",
          name());
  return state_->formula.result({state_->totals.begin(), state_->totals.end()});
}

void Metric::reset_state() const {
  for (const Variable& total : state_->totals) state_of(total).set_to_zero();
}

const std::string& Metric::name() const { return state_->name; }

const Config& Metric::to_config() const { return state_->description; }

Metric Metric::fresh() const { return renamed(name(), to_config()); }

Metric Metric::renamed(std::string name, Config description) const {
  return {std::move(name), state_->formula, std::move(description)};
}

Mean::Mean(const Options& options)
    : Metric(built_in_metric(
          "Mean", options,
          PerExample([](const Tensor& /*y_true*/, const Tensor& values) { return values; }))) {}

void Mean::update_state(const Tensor& values, const Tensors& sample_weight) const {
  Metric::update_state(values, values, sample_weight);
}

}  // namespace lockstep
