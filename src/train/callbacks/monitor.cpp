#include <cmath>

#include "core/fail.h"
#include "core/numbers.h"
#include "lockstep/callbacks.h"
#include "lockstep/model.h"
#include "train/callbacks/scalars.h"

namespace lockstep {
namespace {

std::vector<Metric> compiled_metrics(const CompileOptions& options) {
  std::vector<Metric> all;
  for (const Metrics* const metrics : {&options.metrics, &options.weighted_metrics}) {
    append(all, metrics->for_all);
    for (const auto& entry : metrics->by_output) append(all, entry.second);
  }
  return all;
}

}  // namespace

// A log is named after its metric, with prefixes for validation, weights and the output. So the
// longest name that ends it is the one.
bool should_maximize(const Model& model, const std::string& log) {
  std::optional<bool> maximizes;
  if (log.ends_with("loss")) maximizes = false;
  size_t longest = 0;
  for (const Metric& metric : compiled_metrics(model.compile_options())) {
    const std::string& name = metric.name();
    if (name.size() <= longest || !(log == name || log.ends_with("_" + name))) continue;
    longest = name.size();
    if (const std::optional<bool> known = metric.higher_is_better()) maximizes = known;
  }
  if (!maximizes)
    fail("cannot tell whether \"{}\" should rise or fall; set the mode to min or max", log);
  return *maximizes;
}

MonitorCallback::MonitorCallback(std::string monitor, std::string mode, double min_delta)
    : monitor_(std::move(monitor)), mode_(std::move(mode)), min_delta_(std::abs(min_delta)) {
  require(mode_ == "auto" || mode_ == "min" || mode_ == "max",
          "the mode must be auto, min or max; got \"{}\"", mode_);
  require(std::isfinite(min_delta), "min_delta must be finite, got {}", min_delta);
}

// The best of one score says nothing of another.
std::string MonitorCallback::checkpoint_name() const {
  return Callback::checkpoint_name() + " of " + monitor_;
}

void MonitorCallback::on_train_begin() {
  maximizes_ = mode_ == "auto" ? should_maximize(model(), monitor_) : mode_ == "max";
}

std::optional<double> MonitorCallback::score(const Logs& logs) const {
  return logs.has(monitor_) ? std::optional(logs[monitor_]) : std::nullopt;
}

bool MonitorCallback::is_better(double candidate, std::optional<double> reference) const {
  if (!reference) return !std::isnan(candidate);
  return maximizes_ ? candidate - min_delta_ > *reference : candidate + min_delta_ < *reference;
}

}  // namespace lockstep
