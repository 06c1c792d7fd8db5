#include <unistd.h>

#include <cmath>
#include <ctime>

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

bool runs_on_host(const Model& model) {
  return contains(std::array{"cpu", "xla-cpu", "reference"},
                  model.compile_options().strategy.device());
}

double processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

int64_t memory_limit(const Model& model, const TuneOptions& options) {
  if (options.max_memory_bytes) return *options.max_memory_bytes;
  if (!runs_on_host(model)) return INT64_MAX;
  HostExchange& hosts = *state_of(model).hosts();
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

  /// The fastest of some calls, since whatever else runs on the machine can only add time.
  double seconds_per_call(int steps, int fewest_calls) {
    constexpr double kEnoughSeconds = 0.006;
    constexpr int kMostCalls = 20;
    const bool never_waits =
        runs_on_host(sandbox_.model()) && sandbox_.model().compile_options().strategy.hosts() == 1;
    const auto stage = [&] { return step_.stage(batches_.take(steps)); };
    CompiledStep::Staged next = stage();
    double best = INFINITY;
    for (int calls = 0;
         calls < fewest_calls || (calls < kMostCalls && calls * best < kEnoughSeconds); ++calls) {
      const Stopwatch stopwatch(sandbox_.model());
      const double processor_start = processor_seconds();
      // As in `fit`, a device that works apart from the host hides the gathering of batches.
      const CompiledStep::Staged current = std::exchange(next, {});
      sandbox_.run(step_, current, [&] { next = stage(); });
      if (!next.feeds) next = stage();
      best = std::min(best, stopwatch.seconds());
      // On an idle machine, work that never waits takes no longer than its processor time.
      if (const double used = processor_seconds() - processor_start; never_waits && used > 0)
        best = std::min(best, used);
    }
    return best;
  }

  int64_t memory_bytes = 0;
  int default_steps = 0;

 private:
  Sandbox& sandbox_;
  CompiledStep step_;
  Dataset::Iterator batches_;
};

/// Times one size after another.
class SizeSweep {
 public:
  SizeSweep(Sandbox& sandbox, const Sample& sample, int64_t most_bytes)
      : sandbox_(sandbox), sample_(sample), most_bytes_(most_bytes) {}

  bool is_empty() const { return found_.speeds.empty(); }
  /// Without the compilations.
  double seconds() const { return seconds_; }

  /// Whether the last two doublings gained little.
  bool has_levelled_off() const {
    constexpr double kLeastGain = 1.1;
    const std::vector<Tuning::Speed>& speeds = found_.speeds;
    return speeds.size() >= 3 && speeds.back().batch_size >= kUsualLargestBatch &&
           speeds.back().rows_per_second < kLeastGain * speeds[speeds.size() - 3].rows_per_second;
  }

  void add(int64_t size) {
    constexpr double kQuickCallSeconds = 0.05;
    auto timer = std::make_unique<Timer>(sandbox_, sample_, size);
    require(timer->memory_bytes <= most_bytes_,
            "a batch of {} needs {} bytes on each replica, but the limit is {}", size,
            timer->memory_bytes, most_bytes_);
    const Stopwatch stopwatch(sandbox_.model());
    const double call = timer->seconds_per_call(timer->default_steps, 2);
    seconds_ += stopwatch.seconds();
    found_.speeds.push_back({size, INFINITY, 0, timer->memory_bytes});
    found_.default_steps.push_back(timer->default_steps);
    note(found_.speeds.size() - 1, call);
    const bool is_cheap = call < kQuickCallSeconds && timer->memory_bytes < most_bytes_ / 16;
    timers_.push_back(is_cheap ? std::move(timer) : nullptr);
  }

  /// A machine's speed drifts, so the sizes that are cheap to keep take turns a few times more.
  Throughput finish() {
    constexpr int kRounds = 4;
    double single = INFINITY;
    for (int round = 0; round < kRounds; ++round) {
      for (size_t i = 0; i < timers_.size(); ++i) {
        if (timers_[i]) note(i, timers_[i]->seconds_per_call(found_.default_steps[i], 1));
      }
      if (timers_[0]) single = std::min(single, timers_[0]->seconds_per_call(1, 1));
    }
    if (const int steps = found_.default_steps[0]; timers_[0] && steps > 1)
      found_.call_seconds =
          std::max(single - found_.speeds[0].seconds_per_step, 0.0) * steps / (steps - 1);
    return found_;
  }

 private:
  void note(size_t index, double call_seconds) {
    Tuning::Speed& speed = found_.speeds[index];
    speed.seconds_per_step =
        std::min(speed.seconds_per_step, call_seconds / found_.default_steps[index]);
    speed.rows_per_second = static_cast<double>(speed.batch_size) / speed.seconds_per_step;
  }

  Sandbox& sandbox_;
  const Sample& sample_;
  int64_t most_bytes_;
  Throughput found_;
  std::vector<std::unique_ptr<Timer>> timers_;
  double seconds_ = 0;
};

}  // namespace

Throughput measure_throughput(Sandbox& sandbox, const Sample& sample, const TuneOptions& options,
                              std::vector<std::string>& caveats) {
  const bool is_free = options.batch_sizes.empty();
  SizeSweep sweep(sandbox, sample, memory_limit(sandbox.model(), options));
  for (const int64_t size : candidate_sizes(sandbox.model(), sample, options, caveats)) {
    if (is_free && sweep.has_levelled_off()) break;
    if (is_free && sweep.seconds() > options.max_seconds / 6) {
      caveats.push_back(text("There was no time to try batches of {} and above.", size));
      break;
    }
    try {
      sweep.add(size);
    } catch (const StepFault&) {
      throw;
    } catch (const Error& error) {
      if (!sweep.is_empty()) {
        caveats.push_back(text("Batches of {} and above were left out: {}.", size, error.what()));
        break;
      }
      // A step of the user's own may be written for the batch that the dataset has.
      const int64_t given = sample.given_batch_size();
      if (!is_free || given == 0 || given == size) throw;
      sweep.add(given);
      caveats.push_back(
          text("Only the dataset's own batch was measured, since one of {} failed: {}.", size,
               error.what()));
      break;
    }
  }
  return sweep.finish();
}

}  // namespace lockstep::tuner
