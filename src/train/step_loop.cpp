#include "train/step_loop.h"

#include <chrono>
#include <cmath>

#include "core/fail.h"
#include "train/checkpoints/signals.h"

namespace lockstep {
namespace {

/// Batches that are ready to run, or the error that came instead.
struct Execution {
  BatchGroup group;
  CompiledStep::Staged staged;
  std::exception_ptr error;
  double reading_seconds = 0;
};

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::string describe_input(const Element& batch, bool is_share) {
  for (const auto& [role, arrays] : {std::pair("x", &batch.x), std::pair("y", &batch.y),
                                     std::pair("sample_weight", &batch.sample_weight)}) {
    for (const Array& array : *arrays) {
      for (const float value : array.to_vector()) {
        if (!std::isfinite(value))
          return text("The input of that step held {} in {}", std::isnan(value) ? "NaN" : "inf",
                      role);
      }
    }
  }
  if (is_share) return "This host's rows of that step were finite";
  return "The input of that step was finite, so try a lower learning rate or gradient clipping";
}

/// The most steps that a call may take, once `running` more have ended.
int64_t steps_allowed(const StepLoop& loop, int64_t running) {
  const int64_t total = loop.total_steps + running;
  return std::min(loop.callbacks.steps_until_needed(loop.phase, total),
                  loop.period > 0 ? loop.period - total % loop.period : INT64_MAX);
}

Execution next_execution(const StepLoop& loop, CompiledStep& step, BatchStream& batches,
                         int64_t most, int64_t running) {
  Execution next;
  try {
    Model::State& state = state_of(loop.model);
    next.reading_seconds = -seconds_now();
    if (most == 0 || !batches.has_next()) return {};
    next.reading_seconds += seconds_now();
    state.caller = &loop.model;
    const int64_t capacity =
        step.prepare(batches.peek().batches.front(), batches.peek().global_rows)
            .traced.program.most_steps;
    const int64_t wanted = std::min({most, capacity, steps_allowed(loop, running)});
    const int32_t agreed = state.hosts()->smallest(static_cast<int32_t>(wanted));
    next.reading_seconds -= seconds_now();
    next.group = batches.take(agreed);
    const BatchGroup& group = next.group;
    // Staging copies picked rows, which is a part of reading.
    if (!group.later.empty())
      next.staged =
          step.stage_picked(group.batches.front(), group.later, static_cast<int>(group.count()));
    next.reading_seconds += seconds_now();
    if (group.later.empty()) next.staged = step.stage(group.batches, group.global_rows);
  } catch (...) {
    next.error = std::current_exception();
  }
  return next;
}

/// As `next_execution`, for one of several hosts, with no word to the others: that would wait for
/// the call that is running. Empty if the batches need a new program, which all compile together.
Execution guess_execution(const StepLoop& loop, CompiledStep& step, BatchStream& batches,
                          int64_t most, int64_t running) {
  Execution next;
  try {
    if (most == 0) return {};
    next.reading_seconds = -seconds_now();
    next.group = batches.guess([&](const BatchGroup& first) {
      const int64_t capacity = step.compiled_steps(first.batches.front(), first.global_rows);
      return std::min({most, capacity, steps_allowed(loop, running)});
    });
    next.reading_seconds += seconds_now();
    if (next.group.count() > 0)
      next.staged = step.stage(next.group.batches, next.group.global_rows);
  } catch (...) {
    next.error = std::current_exception();
  }
  return next;
}

/// All that the hosts must settle before a call, which takes them one exchange.
struct Agreement {
  bool stops = false;
  int signal = 0;
  /// Whether a callback may still stop training before the call.
  bool may_stop_later = true;
  bool guesses_match = true;
};

Agreement agree_on_call(const StepLoop& loop, const std::optional<Execution>& guess) {
  Model::State& state = state_of(loop.model);
  const bool stops = loop.phase == Phase::Train && state.stop_requested;
  if (state.hosts()->layout().hosts() == 1) return {stops, SignalCatcher::caught()};
  enum Word : std::uint8_t { Stops, Signal, MayStopLater, Batches, Rows };
  const int64_t batches = guess && !guess->error ? guess->group.count() : 0;
  const HostExchange::Words own = {
      stops ? 1 : 0, SignalCatcher::caught(), loop.callbacks.acts_before_training_steps() ? 1 : 0,
      static_cast<int32_t>(batches),
      static_cast<int32_t>(batches > 0 ? whole_rows(guess->group) : 0)};
  Agreement all{.may_stop_later = false, .guesses_match = batches > 0};
  for (const HostExchange::Words& words : state.hosts()->gather(own)) {
    all.stops = all.stops || words[Stops] != 0;
    all.signal = std::max(all.signal, words[Signal]);
    all.may_stop_later = all.may_stop_later || words[MayStopLater] != 0;
    all.guesses_match =
        all.guesses_match && words[Batches] == own[Batches] && words[Rows] == own[Rows];
  }
  return all;
}

void report_fault(StepLoop& loop, const StepFault& fault, const Execution& execution) {
  loop.steps += fault.completed_steps;
  if (loop.phase == Phase::Train) loop.total_steps += fault.completed_steps;
  if (loop.phase != Phase::Train) fail("{}, in batch {}", fault.what(), loop.steps + 1);
  if (!fault.is_of_loss) fail("{}, at step {}", fault.what(), loop.total_steps + 1);
  const std::string message = text("{} at step {}; the weights are as they were before it. {}",
                                   fault.what(), loop.total_steps + 1,
                                   describe_input(execution.group.batch(fault.completed_steps),
                                                  execution.group.global_rows > 0));
  if (!loop.callbacks.handle_non_finite_loss(message)) throw Error(message);
  loop.model.stop_training();
}

}  // namespace

void StepLoop::run(BatchStream& batches, std::optional<int64_t> limit) {
  const std::shared_ptr<CompiledStep> step = state_of(model).step_of(model, phase);
  const bool training = phase == Phase::Train;
  const bool is_alone = state_of(model).hosts()->layout().hosts() == 1;
  const auto left = [&] { return limit.value_or(INT64_MAX) - steps; };
  const auto fetch_ahead = [&](int64_t running) {
    return (is_alone ? next_execution : guess_execution)(*this, *step, batches, left() - running,
                                                         running);
  };

  for (std::optional<Execution> ahead;;) {
    if (!is_alone && !ahead && !(training && state_of(model).stop_requested)) {
      ahead = fetch_ahead(0);
      if (!ahead->error) input_wait_seconds += ahead->reading_seconds;
    }
    const Agreement agreed = agree_on_call(*this, ahead);
    if (agreed.stops) return;
    if (between_calls) between_calls(agreed.signal);
    if (!is_alone && ahead && !ahead->error)
      agreed.guesses_match ? batches.confirm(ahead->group) : ahead.reset();
    const Execution current =
        ahead ? std::move(*ahead) : next_execution(*this, *step, batches, left(), 0);
    if (!std::exchange(ahead, std::nullopt)) input_wait_seconds += current.reading_seconds;
    if (current.error) std::rethrow_exception(current.error);
    const int64_t count = current.group.count();
    if (count == 0) return;
    if (steps == 0) step->reset_metrics();
    const Steps range{steps, count, total_steps + (training ? count : 0)};
    callbacks.before_steps(phase, range);
    if (training && agreed.may_stop_later && state_of(model).is_stopped()) return;
    try {
      double fetched_at = 0;
      logs = step->run(current.staged, [&] {
        ahead = fetch_ahead(count);
        fetched_at = seconds_now();
      });
      // Reading ahead is free, unless the device was done before it.
      if (ahead && seconds_now() - fetched_at < ahead->reading_seconds / 10)
        input_wait_seconds += ahead->reading_seconds;
    } catch (const StepFault& fault) {
      return report_fault(*this, fault, current);
    }
    steps += count;
    total_steps = range.total;
    position = current.group.end_position;
    if (collect) collect(logs);
    callbacks.after_steps(phase, range, logs);
  }
}

Logs run_evaluation(Model& model, const Dataset& batches, std::optional<int64_t> limit,
                    const CallbackList& callbacks,
                    const std::function<void(int signal)>& between_calls) {
  BatchStream stream(batches, {}, state_of(model).hosts());
  require(stream.has_next(), "the data to evaluate on is empty");
  callbacks.call(&Callback::on_test_begin);
  StepLoop loop{model, Phase::Test, callbacks};
  loop.between_calls = between_calls;
  loop.run(stream, limit);
  callbacks.call(&Callback::on_test_end, loop.logs);
  return loop.logs;
}

int64_t expected_steps(const Dataset& batches, std::optional<int64_t> limit,
                       std::string_view option) {
  require(limit.value_or(1) > 0, "{} must be positive, got {}", option, limit.value_or(0));
  require(limit || batches.size() != Dataset::kInfinite,
          "the dataset repeats forever, so {} must be set", option);
  return limit.value_or(source_of(batches).is_per_host() ? kUnknown : batches.size());
}

}  // namespace lockstep
