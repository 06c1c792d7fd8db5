#include <unistd.h>

#include <cmath>

#include "core/fail.h"
#include "graph/cost.h"
#include "train/tuner/experiments.h"
#include "train/tuner/stopwatch.h"

namespace lockstep::tuner {
namespace {

/// A TPU's tiles have 8 rows, and CPU kernels work on about as many.
constexpr int64_t kRowsOfTile = 8;
/// Sizes up to this are measured even if throughput has stopped rising.
constexpr int64_t kUsualLargestBatch = 512;
constexpr int64_t kLargestBatch = 65536;

std::vector<int64_t> candidate_sizes(const Model& model, const Sample& sample,
                                     const TuneOptions& options,
                                     std::vector<std::string>& caveats) {
  if (!options.batch_sizes.empty()) {
    const std::set<int64_t> sorted(options.batch_sizes.begin(), options.batch_sizes.end());
    return {sorted.begin(), sorted.end()};
  }
  for (const Symbol& input : model.inputs()) {
    if (input.shape()[0] == kUnknown) continue;
    caveats.push_back(
        text("The model fixes its batch at {}, so no other was tried.", input.shape()[0]));
    return {input.shape()[0]};
  }
  const int64_t replicas = model.compile_options().strategy.replicas();
  // The noise scale needs two batches that share no row.
  const int64_t most = std::min(sample.rows() / 2, kLargestBatch);
  std::vector<int64_t> sizes = {kRowsOfTile * replicas <= most ? kRowsOfTile * replicas : replicas};
  while (2 * sizes.back() <= most) sizes.push_back(2 * sizes.back());
  return sizes;
}

int64_t memory_limit(const Model& model, const TuneOptions& options) {
  if (options.max_memory_bytes) return *options.max_memory_bytes;
  if (!contains(std::array{"cpu", "xla-cpu", "reference"},
                model.compile_options().strategy.device()))
    return INT64_MAX;
  HostExchange& hosts = *model.state().hosts();
  const auto mebibytes =
      static_cast<int32_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) >> 20);
  return (int64_t{hosts.smallest(mebibytes)} << 20) / 2 / hosts.layout().local;
}

int64_t memory_of(const CompiledStep::Variant& variant) {
  const Graph& graph = variant.traced.program.graph;
  int64_t bytes = variant.executable->scratch_bytes();
  for (const Type& type : graph.types(graph.parameters)) bytes += byte_size(type);
  return bytes;
}

/// Times the training step on one size of batch.
class Timer {
 public:
  Timer(Sandbox& sandbox, const Sample& sample, int64_t size)
      : sandbox_(sandbox), step_(sandbox.training_step()), batches_(sample.batches(size, 0)) {
    const CompiledStep::Variant& variant = step_.prepare(batches_.take(1).front());
    memory_bytes = memory_of(variant);
    default_steps = variant.traced.program.most_steps;
  }

  /// The best of a few rounds, since whatever else runs on the machine can only add time.
  double seconds_per_step(int steps_per_call) {
    constexpr double kRoundSeconds = 0.01;
    constexpr double kEnoughSeconds = 0.1;
    constexpr int kMostRounds = 5;
    const Stopwatch total(sandbox_.model());
    double best = time_calls(1, steps_per_call);
    const int calls = static_cast<int>(std::clamp(kRoundSeconds / best, 1.0, 64.0));
    for (int round = 0; round < kMostRounds && (round < 2 || total.seconds() < kEnoughSeconds);
         ++round)
      best = std::min(best, time_calls(calls, steps_per_call));
    return best / steps_per_call;
  }

  int64_t memory_bytes = 0;
  int default_steps = 0;

 private:
  /// As in `fit`, the next batches are gathered while the device works, if it works apart.
  double time_calls(int calls, int steps) {
    const auto stage = [&] { return step_.stage(batches_.take(steps)); };
    CompiledStep::Staged next = stage();
    const Stopwatch stopwatch(sandbox_.model());
    for (int call = 0; call < calls; ++call) {
      const CompiledStep::Staged current = std::exchange(next, {});
      sandbox_.run(step_, current, [&] { next = stage(); });
      if (!next.feeds) next = stage();
    }
    return stopwatch.seconds() / calls;
  }

  Sandbox& sandbox_;
  CompiledStep step_;
  Dataset::Iterator batches_;
};

/// Whether the last two doublings gained little.
bool has_levelled_off(const std::vector<Tuning::Speed>& speeds) {
  constexpr double kLeastGain = 1.1;
  return speeds.size() >= 3 && speeds.back().batch_size >= kUsualLargestBatch &&
         speeds.back().rows_per_second < kLeastGain * speeds[speeds.size() - 3].rows_per_second;
}

void measure_size(Throughput& found, Sandbox& sandbox, const Sample& sample, int64_t size,
                  int64_t most_bytes) {
  Timer timer(sandbox, sample, size);
  require(timer.memory_bytes <= most_bytes,
          "a batch of {} needs {} bytes on each replica, but the limit is {}", size,
          timer.memory_bytes, most_bytes);
  const int steps = timer.default_steps;
  const double seconds = timer.seconds_per_step(steps);
  if (found.speeds.empty() && steps > 1)
    found.call_seconds = std::max(timer.seconds_per_step(1) - seconds, 0.0) * steps / (steps - 1);
  found.speeds.push_back({size, seconds, static_cast<double>(size) / seconds, timer.memory_bytes});
  found.default_steps.push_back(steps);
}

}  // namespace

Throughput measure_throughput(Sandbox& sandbox, const Sample& sample, const TuneOptions& options,
                              std::vector<std::string>& caveats) {
  const Model& model = sandbox.model();
  const bool is_free = options.batch_sizes.empty();
  const int64_t most_bytes = memory_limit(model, options);
  const Stopwatch stopwatch(model);
  Throughput found;
  for (const int64_t size : candidate_sizes(model, sample, options, caveats)) {
    if (is_free && has_levelled_off(found.speeds)) break;
    if (is_free && !found.speeds.empty() && stopwatch.seconds() > options.max_seconds / 6) {
      caveats.push_back(text("There was no time to try batches of {} and above.", size));
      break;
    }
    try {
      measure_size(found, sandbox, sample, size, most_bytes);
    } catch (const StepFault&) {
      throw;
    } catch (const Error& error) {
      if (!found.speeds.empty()) {
        caveats.push_back(text("Batches of {} and above were left out: {}.", size, error.what()));
        break;
      }
      // A step of the user's own may be written for the batch that the dataset has.
      const int64_t given = sample.given_batch_size();
      if (!is_free || given == 0 || given == size) throw;
      measure_size(found, sandbox, sample, given, most_bytes);
      caveats.push_back(
          text("Only the dataset's own batch was measured, since one of {} failed: {}.", size,
               error.what()));
      break;
    }
  }
  return found;
}

}  // namespace lockstep::tuner
