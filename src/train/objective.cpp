#include "train/objective.h"

#include "core/fail.h"
#include "core/numbers.h"
#include "nn/metrics/metric.h"

namespace lockstep {
namespace {

template <class Names>
void expect_known_outputs(const Names& given, const std::vector<std::string>& outputs,
                          std::string_view option) {
  for (const std::string& name : given) {
    require(contains(outputs, name), "{} names the output \"{}\", but the outputs are: {}", option,
            name, join(outputs));
  }
}

/// A member for each output: by name, in order, or the one for all.
template <class T>
std::vector<T> for_each_output(const Group<T>& given, const std::vector<std::string>& outputs,
                               const T& otherwise, std::string_view option) {
  if (given.names().empty() || (outputs.size() == 1 && given.size() == 1)) {
    if (given.size() <= 1)
      return std::vector<T>(outputs.size(), given.empty() ? otherwise : given[0]);
    require(given.size() == outputs.size(), "{} has {} entries, but the model has {} outputs",
            option, given.size(), outputs.size());
    return given.items();
  }
  expect_known_outputs(given.names(), outputs, option);
  std::vector<T> members;
  for (const std::string& name : outputs)
    members.push_back(contains(given.names(), name) ? given.at(name) : otherwise);
  return members;
}

std::vector<Metric> metrics_of(const Metrics& given, const std::vector<std::string>& outputs,
                               size_t index) {
  std::vector<Metric> metrics;
  for (const Metric& metric : given.for_all) metrics.push_back(metric.fresh());
  for (const auto& [name, listed] : given.by_output) {
    expect_known_outputs(std::array{name}, outputs, "metrics");
    for (size_t i = 0; name == outputs[index] && i < listed.size(); ++i)
      metrics.push_back(listed[i].fresh());
  }
  return metrics;
}

/// What a loss says of its output holds for the built-in metrics too: which class to ignore, and
/// that "accuracy" is of logits.
Tensor as_seen_by(const Metric& metric, const Loss& loss, const Tensor& y_true,
                  const Tensor& y_pred) {
  if (holds_unsaveable(metric.to_config())) return y_pred;
  const Config& options = loss.to_config()["config"];
  if (const Config& ignored = options["ignore_class"]; ignored.is_number()) {
    const int axis = options["axis"].is_number() ? static_cast<int>(options["axis"].integer()) : -1;
    const Tensor counted = not_equal(aligned_labels(y_true, y_pred, axis), ignored.number());
    return y_pred.with_mask(combine_masks(counted, y_pred.mask()));
  }
  const bool is_one_logit = options["from_logits"] == Config(true) &&
                            (y_pred.rank() == 1 || (y_pred.rank() > 1 && y_pred.dim(-1) == 1));
  if (!is_one_logit || !picks_accuracy_by_shape(metric.to_config())) return y_pred;
  return cast(y_pred > 0, DType::Float32).with_mask(y_pred.mask());
}

}  // namespace

Metrics Metrics::named(std::map<std::string, std::vector<Metric>> by_output) {
  Metrics metrics;
  metrics.by_output = std::move(by_output);
  return metrics;
}

Objective::Objective(const CompileOptions& options) : options_(options) {}

void Objective::match_outputs(const Tensors& predictions, std::vector<std::string> names) {
  if (!outputs_.empty()) return;
  if (names.empty()) names = predictions.names();
  while (names.size() < predictions.size()) names.push_back(text("output_{}", names.size() + 1));
  const std::vector<Loss> losses = for_each_output<Loss>(options_.loss, names, {}, "loss");
  const std::vector<double> weights =
      for_each_output(options_.loss_weights, names, 1.0, "loss_weights");
  std::vector<Output> outputs;
  for (size_t i = 0; i < names.size(); ++i) {
    outputs.push_back({names[i], losses[i], weights[i], metrics_of(options_.metrics, names, i),
                       metrics_of(options_.weighted_metrics, names, i), Mean()});
  }
  outputs_ = outputs;
}

Tensor Objective::target_of(const Batch& batch, size_t index) const {
  const std::string& name = outputs_[index].name;
  require(!batch.y.empty(), "the data has no targets (y), which the loss and the metrics need");
  if (batch.y.names().empty() || (batch.y.size() == 1 && outputs_.size() == 1)) {
    require(batch.y.size() == outputs_.size(),
            "the model has {} outputs, but the data has {} targets", outputs_.size(),
            batch.y.size());
    return batch.y[index];
  }
  require(contains(batch.y.names(), name),
          "the data has no target for the output \"{}\"; its targets are: {}", name,
          join(batch.y.names()));
  return batch.y.at(name);
}

Tensors Objective::weight_of(const Batch& batch, size_t index) const {
  std::vector<std::string> names;
  for (const Output& output : outputs_) names.push_back(output.name);
  const Tensor weight =
      for_each_output(batch.sample_weight, names, Tensor(), "sample_weight")[index];
  return weight.defined() ? Tensors(weight) : Tensors();
}

Tensor Objective::loss_of(const Batch& batch, const Tensors& predictions, size_t index) const {
  const Output& output = outputs_[index];
  const Tensor target = target_of(batch, index);
  return with_context(text("the loss of output \"{}\"", output.name), [&] {
    return output.loss(target, predictions[index], weight_of(batch, index));
  });
}

Tensor Objective::loss(const Batch& batch, const Tensors& predictions,
                       const std::vector<std::string>& names) {
  match_outputs(predictions, names);
  Tensor total;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!outputs_[i].loss) continue;
    const Tensor part = loss_of(batch, predictions, i) * outputs_[i].weight;
    total = total.defined() ? total + part : part;
  }
  return total;
}

Logs Objective::metrics(const Batch& batch, const Tensors& predictions,
                        const std::vector<std::string>& names, const Tensor& total_loss) {
  match_outputs(predictions, names);
  Logs logs;
  // Weighted by rows, so that a short last batch counts for what it holds.
  const auto track = [&](const std::string& name, const Mean& tracker, const Tensor& loss) {
    tracker.update_state(mean(loss), full({}, static_cast<double>(batch.x[0].dim(0))));
    logs.set(name, tracker.result());
  };
  track("loss", mean_loss_, total_loss);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Output& output = outputs_[i];
    const std::string prefix = outputs_.size() > 1 ? output.name + "_" : "";
    if (outputs_.size() > 1 && output.loss)
      track(prefix + "loss", output.mean_loss, loss_of(batch, predictions, i));
    const auto report = [&](const Metric& metric, bool is_weighted) {
      const Tensor target = target_of(batch, i);
      metric.update_state(target, as_seen_by(metric, output.loss, target, predictions[i]),
                          is_weighted ? weight_of(batch, i) : Tensors());
      std::string stem = prefix + metric.name();
      if (is_weighted && logs.has(stem)) stem = prefix + "weighted_" + metric.name();
      std::string name = stem;
      for (int repeat = 1; logs.has(name); ++repeat) name = text("{}_{}", stem, repeat);
      logs.set(name, metric.result());
    };
    for (const Metric& metric : output.metrics) report(metric, false);
    for (const Metric& metric : output.weighted_metrics) report(metric, true);
  }
  return logs;
}

}  // namespace lockstep
