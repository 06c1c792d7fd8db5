#include "train/explain_fit.h"

#include "graph/passes/passes.h"
#include "train/batch_search.h"
#include "train/explain_memory.h"

namespace lockstep {
namespace {

/// What one replica holds, in bytes.
struct Footprint {
  explicit Footprint(const TracedStep& step) {
    const Program& program = step.program;
    for (int i = 0; i < count_of(program.graph.parameters); ++i) {
      const int64_t bytes = byte_size(program.graph.type(program.graph.parameters[i]));
      if (i >= program.state_count) {
        // The batches of the next call arrive during this one.
        batches += 2 * program.most_steps * bytes;
        continue;
      }
      (step.is_optimizer_state[i] ? optimizer : weights) += bytes;
      whole_state += byte_size(state_of(step.variables[i]).type);
    }
  }

  int64_t state() const { return weights + optimizer; }
  int64_t total() const { return state() + batches + activations; }

  int64_t weights = 0;
  int64_t optimizer = 0;
  int64_t batches = 0;
  /// With the gradients, and the weights that are gathered.
  int64_t activations = 0;
  /// The weights and the optimizer, were they not sharded.
  int64_t whole_state = 0;
};

class FitReport {
 public:
  FitReport(pjrt::TopologyDevice& device, const FitQuestion& question,
            const CompiledStep::Variant& asked)
      : device_(device),
        question_(question),
        asked_(asked),
        replicas_(device.layout().total),
        capacity_(device.memory_bytes()),
        unit_(device.topology().chip->cores > 1 ? "core" : "chip"),
        footprint_(asked.traced),
        why_estimated_(reason_to_estimate()) {
    footprint_ = measure(asked);
  }

  std::string write() {
    const std::string batch = describe_largest_batch();
    return describe_memory() + batch + describe_remedies();
  }

 private:
  std::string reason_to_estimate() const {
    if (!device_.missing_compiler().empty()) return device_.missing_compiler();
    if (question_.only_estimates) return "the compiler was not asked";
    return footprint_.state() > capacity_ ? "a step whose variables do not fit is not compiled"
                                          : "";
  }

  Footprint measure(const CompiledStep::Variant& variant) const {
    const Program& program = variant.traced.program;
    Footprint footprint(variant.traced);
    footprint.activations = why_estimated_.empty() ? device_.compile(program)->scratch_bytes()
                                                   : device_.estimate_scratch_bytes(program);
    return footprint;
  }

  bool fits() const { return footprint_.total() <= capacity_; }
  /// What a replica would hold less of the variables, if all were sharded.
  int64_t gain_of_sharding() const {
    return asked_.sharding == Sharding::Weights
               ? 0
               : footprint_.state() - footprint_.whole_state / replicas_;
  }

  std::string describe_memory() const {
    const bool is_gpu = device_.topology().chip->gpu.has_value();
    std::string lines =
        text("Memory of a {}, {}:\n", unit_,
             why_estimated_.empty() ? text("from the {} compiler", is_gpu ? "CUDA" : "TPU")
                                    : "by Lockstep's own estimate");
    for (const auto& [bytes, name] :
         {std::pair(footprint_.weights, "weights"), std::pair(footprint_.optimizer, "optimizer"),
          std::pair(footprint_.activations, "activations, with gradients and gathered weights"),
          std::pair(footprint_.batches, "batches")})
      lines += text("{:>12}  {}\n", format_large_bytes(bytes), name);
    lines += text("{:>12}  in all, of the {} that a job gets: it {}\n",
                  format_large_bytes(footprint_.total()), format_large_bytes(capacity_),
                  fits() ? "fits" : "does not fit");
    if (why_estimated_.empty()) return lines;
    return lines + text("These figures are an estimate, because {}\n", why_estimated_);
  }

  std::string describe_largest_batch() {
    constexpr int kCompiles = 3;
    constexpr int kEstimates = 6;
    // The engine shards more as the batch grows.
    const bool shards_more = question_.chooses_sharding && gain_of_sharding() > capacity_ / 100;
    const Sharding sharding = shards_more ? Sharding::Weights : asked_.sharding;
    const int64_t rows = ceil_div(question_.batch_size, replicas_);
    const auto total_for = [&](int64_t each) {
      return measure(question_.trace(each * replicas_, sharding)).total();
    };
    search_ = {total_for, capacity_, footprint_.state() - (shards_more ? gain_of_sharding() : 0)};
    // One row alone is not dealt to the replicas, and so tells little.
    if (!shards_more && (question_.batch_size > 1 || replicas_ == 1))
      search_.measured[rows] = footprint_.total();
    const int64_t room = std::max<int64_t>(capacity_ - search_.fixed_bytes, 0);
    const int64_t per_row = std::max<int64_t>((footprint_.total() - footprint_.state()) / rows, 1);
    search_.run(why_estimated_.empty() ? kCompiles : kEstimates,
                std::clamp<int64_t>(room / per_row, 1, BatchSearch::kMostRows));

    const int64_t most = search_.fitting();
    std::string line = "Largest batch that fits: ";
    if (most > 0) {
      line += text("{}{} ({} a {}), with the sharding {}, in {}", most * replicas_,
                   most >= BatchSearch::kMostRows ? " or more" : "", most, unit_, sharding,
                   format_large_bytes(search_.measured.at(most)));
    } else {
      line += "none";
    }
    const int64_t above = search_.failing();
    if (above == 0) return line + '\n';
    return line + text("; a batch of {} {}\n", above * replicas_,
                       above == search_.refused_rows
                           ? "is refused: " + search_.refusal
                           : "needs " + format_large_bytes(search_.measured.at(above)));
  }

  std::string describe_remedies() const {
    if (fits()) return "";
    std::string lines = "What to change:\n";
    const auto advise = [&](const std::string& advice) { lines += "  - " + advice + '\n'; };
    const auto matters = [&](int64_t bytes) { return bytes > footprint_.total() / 10; };
    const int64_t largest = search_.fitting() * replicas_;
    if (largest > 0 && largest < question_.batch_size) {
      advise(text("Take batches of {}. The optimizer's gradient_accumulation_steps adds several up",
                  largest));
    }
    if (gain_of_sharding() > capacity_ / 100) {
      advise(text("Shard the weights (--shard weights), which frees {} a {}",
                  format_large_bytes(gain_of_sharding()), unit_));
    }
    const Graph& graph = asked_.traced.program.graph;
    if (matters(footprint_.activations)) {
      if (!makes_halves(graph))
        advise("Compute in mixed_bfloat16 (--dtype-policy), which halves most activations");
      if (!asked_.traced.program.updated.empty() && !without_remat(graph))
        advise("Use remat (--remat, or keras.RematScope), which keeps fewer activations");
      advise("Use shorter sequences or smaller images");
    }
    if (matters(footprint_.optimizer)) {
      advise(
          text("Train fewer weights, by freezing or LoRA, or with an optimizer that keeps less "
               "than these {}",
               format_large_bytes(footprint_.optimizer)));
    }
    for (const std::string& advice : other_hardware()) advise(advice);
    return lines;
  }

  /// From the least that a replica was seen to need.
  std::vector<std::string> other_hardware() const {
    if (search_.measured.empty()) return {};
    const int64_t least = search_.measured.begin()->second;
    const pjrt::Chip& own = *device_.topology().chip;
    std::vector<std::string> advice;
    if (const int64_t room = capacity_ - (least - search_.fixed_bytes); room > 0) {
      const int64_t needed = ceil_div(ceil_div(footprint_.whole_state, room), own.cores);
      if (least > capacity_ && needed > device_.topology().chips())
        advice.push_back(text("Shard the weights over {} chips or more", needed));
    }
    std::vector<std::string_view> larger;
    for (const pjrt::Chip& chip : pjrt::known_chips()) {
      if (chip.gpu.has_value() == own.gpu.has_value() && chip.memory_bytes() >= footprint_.total())
        larger.push_back(chip.name);
    }
    if (!larger.empty()) advice.push_back("Take chips with more memory: " + join(larger));
    return advice;
  }

  pjrt::TopologyDevice& device_;
  const FitQuestion& question_;
  const CompiledStep::Variant& asked_;
  int64_t replicas_;
  int64_t capacity_;
  std::string unit_;
  Footprint footprint_;
  /// Empty if the figures are the compiler's.
  std::string why_estimated_;
  BatchSearch search_;
};

}  // namespace

std::string describe_fit(pjrt::TopologyDevice& device, const FitQuestion& question,
                         const CompiledStep::Variant& asked) {
  return FitReport(device, question, asked).write();
}

}  // namespace lockstep
