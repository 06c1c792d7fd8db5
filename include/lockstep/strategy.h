#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/logs.h"

namespace lockstep {

class CompiledStep;
using StepFunction = std::function<Logs(const Batch&)>;

/// A traced function, ready to run. It is traced and compiled once for each shape of batch.
class Step {
 public:
  Logs operator()(const Element& batch) const;
  /// Runs a step for each batch, in as few calls to the device as their shapes allow. Returns the
  /// logs of the last.
  Logs operator()(const std::vector<Element>& batches) const;

 private:
  friend class Strategy;
  explicit Step(std::shared_ptr<CompiledStep> compiled) : compiled_(std::move(compiled)) {}

  std::shared_ptr<CompiledStep> compiled_;
};

struct StrategyOptions {
  /// CPU threads in this process. 0 means every core that it may use.
  int threads = 0;
};

/// What a strategy has done so far.
struct StrategyStatistics {
  std::int64_t compilations = 0;
  /// Calls to the device.
  std::int64_t executions = 0;
  /// Times that a variable's value was copied to the host.
  std::int64_t variable_downloads = 0;
};

/// Where steps run. It changes their speed, never their meaning.
class Strategy {
 public:
  struct State;

  /// The CPU, with its default settings.
  Strategy() = default;
  /// `device` is "cpu", or "reference" for the slow, plain interpreter.
  static Strategy on(const std::string& device, const StrategyOptions& options = {});

  Step compile(StepFunction function) const;

  std::string device() const;
  StrategyStatistics statistics() const;
  /// For the library's own use.
  const std::shared_ptr<State>& state() const;

 private:
  mutable std::shared_ptr<State> state_;
};

}  // namespace lockstep
