#include "backend/cpu/fusion.h"
#include "backend/cpu/plan.h"
#include "backend/cpu/slicing/sliced_ops.h"
#include "core/fail.h"

namespace lockstep::cpu {
namespace {

/// A task is a run of slices, which one team of threads takes through the body. It has its own copy
/// of each sum, and all else in the team's scratch.
class SlicedKernel {
 public:
  SlicedKernel(const Graph& graph, const Node& node, int team_size)
      : spec_(node.as_private<Sliced>()->spec),
        team_size_(team_size),
        runs_(std::ssize(spec_.run_starts) - 1),
        inputs_(node.inputs),
        outputs_(node.outputs) {
    std::vector<Plan::Update> updates;
    for (int i = 0; i < count_of(outputs_); ++i) updates.push_back({i, i});
    Planning planning{team_size, first_input() + spec_.sliced_inputs, true};
    planning.sums = spec_.sums;
    for (int i = 0; i < planning.first_fixed; ++i)
      planning.moves_on.push_back(i >= spec_.sums && i != first_input() - 1);
    for (const auto& body : {spec_.body, spec_.last_body}) {
      if (!body) continue;
      plans_.push_back(std::make_shared<Plan>(*body, updates, 0, planning));
      for (const Kernel& kernel : plans_.back()->kernels()) {
        if (!kernel.is_prepared_once) continue;
        for (const ValueId weights : kernel.weights)
          weights_.push_back(inputs_[parameter_of(*body, weights) - first_input()]);
      }
    }
    for (int i = 0; i < count_of(outputs_); ++i) {
      const int64_t size = graph.elements(outputs_[i]);
      output_sizes_.push_back(i < spec_.sums ? size
                                             : byte_size(graph.type(outputs_[i])) / spec_.rows);
      if (i >= spec_.sums) continue;
      const auto starts_it = [&](const auto& plan) {
        return std::ranges::count(plan->kernels(), i, &Kernel::started_sum) > 0;
      };
      if (!std::ranges::all_of(plans_, starts_it)) cleared_.emplace_back(sums_size_, size);
      sums_size_ += round_up(size, kWidestVector);
    }
    for (int i = 0; i < spec_.sliced_inputs; ++i)
      input_sizes_.push_back(byte_size(graph.type(inputs_[i])) / spec_.rows);
    spec_.body = spec_.last_body = nullptr;
  }

  /// On paper.
  double time_on(int threads) const {
    std::vector<double> runs;
    for (int64_t run = 0; run < runs_; ++run) {
      const int64_t slices = spec_.run_starts[run + 1] - spec_.run_starts[run];
      double time = static_cast<double>(slices - 1) * plans_.front()->run_time() +
                    (run + 1 == runs_ ? plans_.back() : plans_.front())->run_time();
      for (const auto& [offset, size] : cleared_) time += memory_time(size);
      runs.push_back(time);
    }
    double time =
        schedule_time(threads / team_size_, runs) + (threads > 1 ? barrier_time(threads) : 0);
    for (const auto& plan : plans_) time += plan->prepare_time(threads);
    return time + Loop::over(sums_size_, adding_tasks(), memory_time(runs_ + 1)).time_on(threads);
  }

  void describe(Kernel& kernel, int threads) const {
    const int64_t slots = std::max(plans_.front()->slots_size(), plans_.back()->slots_size());
    kernel.shared_scratch = runs_ * sums_size_;
    kernel.weights = weights_;
    // The packed weights, and then the slots of a plan to pack them.
    kernel.prepared_size = weights_.empty() ? 0 : prepared_size() + slots;
    kernel.thread_scratch = ceil_div(team_scratch(), team_size_) + member_scratch();
    kernel.body = plans_.front();
    kernel.loops = {Loop::serial(time_on(threads))};
    kernel.configuration =
        text("{} runs of slices of {} rows, on teams of {}", runs_, spec_.slice_rows, team_size_);
  }

  /// An output that takes the place of an input finds its memory in the cache.
  std::vector<std::pair<ValueId, ValueId>> overwrites(const Graph& graph) const {
    std::vector<std::pair<ValueId, ValueId>> pairs;
    for (int output = spec_.sums; output < count_of(outputs_); ++output) {
      for (int input = 0; input < spec_.sliced_inputs; ++input) {
        const auto allows = [&](const auto& plan) {
          return plan->may_share(output, first_input() + input);
        };
        const auto is_same = [&](ValueId other) {
          return storage_of(graph, other) == storage_of(graph, inputs_[input]);
        };
        if (output_sizes_[output] == input_sizes_[input] && std::ranges::all_of(plans_, allows) &&
            std::ranges::count_if(inputs_, is_same) == 1)
          pairs.emplace_back(outputs_[output], inputs_[input]);
      }
    }
    return pairs;
  }

  void prepare(const Frame& frame) const {
    for (int i = 0; i < count_of(plans_); ++i)
      start(frame, i, frame.prepared + prepared_size()).prepare(frame);
  }

  void operator()(const Frame& frame) const {
    frame.pool.run_in_teams(
        runs_, team_size_, [&](int64_t run, const Workers& team) { run_slices(frame, run, team); });
    add_up(frame);
  }

 private:
  int first_input() const { return count_of(outputs_) + 1; }

  /// The slice's first row, and then the body's frame. The scratch of each member follows.
  int64_t team_scratch() const {
    return kWidestVector + std::max(plans_.front()->frame_size(), plans_.back()->frame_size());
  }
  int64_t member_scratch() const {
    return round_up(std::max(plans_.front()->thread_scratch(), plans_.back()->thread_scratch()),
                    kWidestVector);
  }
  int64_t adding_tasks() const { return ceil_div(sums_size_ * runs_, 2 * kElementsPerTask); }

  int64_t prepared_offset(int plan) const {
    int64_t offset = 0;
    for (int i = 0; i < plan; ++i) offset += plans_[i]->prepared_size();
    return offset;
  }

  int64_t prepared_size() const { return prepared_offset(count_of(plans_)); }

  Plan::Run start(const Frame& frame, int plan, float* memory) const {
    const Plan::Run run = plans_[plan]->start(memory, frame.prepared + prepared_offset(plan));
    for (int i = spec_.sliced_inputs; i < count_of(inputs_); ++i)
      run.bind(first_input() + i, frame.at(inputs_[i]));
    return run;
  }

  void run_slices(const Frame& frame, int64_t run, const Workers& team) const {
    float* const scratch = team.scratch();
    float* const sums = frame.scratch + run * sums_size_;
    for (const auto& [offset, size] : cleared_) std::fill_n(sums + offset, size, 0.0F);
    const int64_t slices = spec_.run_starts.back();
    std::optional<Plan::Run> body;
    for (int64_t slice = spec_.run_starts[run]; slice < spec_.run_starts[run + 1]; ++slice) {
      const auto row = static_cast<int32_t>(slice * spec_.slice_rows);
      const int plan = slice + 1 == slices ? count_of(plans_) - 1 : 0;
      if (!body || plan > 0) body = start(frame, plan, scratch + kWidestVector);
      float* sum = sums;
      for (int i = 0; i < count_of(outputs_); ++i) {
        body->bind(i, i < spec_.sums ? reinterpret_cast<std::byte*>(sum)
                                     : frame.at<std::byte>(outputs_[i]) + row * output_sizes_[i]);
        if (i < spec_.sums) sum += round_up(output_sizes_[i], kWidestVector);
      }
      std::memcpy(scratch, &row, sizeof row);
      body->bind(first_input() - 1, scratch);
      for (int i = 0; i < spec_.sliced_inputs; ++i)
        body->bind(first_input() + i, frame.at<std::byte>(inputs_[i]) + row * input_sizes_[i]);
      Frame inner = frame;
      inner.pool = team.with_scratch(scratch + team_scratch(), member_scratch());
      inner.starts_sums = slice == spec_.run_starts[run];
      body->run_rest(inner);
    }
  }

  void add_up(const Frame& frame) const {
    if (spec_.sums == 0) return;
    const int64_t tasks = adding_tasks();
    const int64_t piece = round_up(ceil_div(sums_size_, tasks), kWidestVector);
    frame.pool.run(tasks, [&](int64_t task, float* /*scratch*/) {
      int64_t offset = 0;
      for (int i = 0; i < spec_.sums; offset += round_up(output_sizes_[i++], kWidestVector)) {
        const int64_t first = std::max(offset, task * piece);
        const int64_t end = std::min(offset + output_sizes_[i], (task + 1) * piece);
        if (first < end) {
          ops_.add_parts(frame.scratch + first, runs_, sums_size_, end - first,
                         frame.at(outputs_[i]) + first - offset);
        }
      }
    });
  }

  const VectorOps& ops_ = vector_ops();
  SlicedSpec spec_;
  int team_size_;
  int64_t runs_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  /// The inputs that kernels of the body pack.
  std::vector<ValueId> weights_;
  std::vector<std::shared_ptr<const Plan>> plans_;
  /// The elements of a whole sum, or the bytes of one row.
  std::vector<int64_t> output_sizes_;
  std::vector<int64_t> input_sizes_;
  /// The offsets and sizes of the sums that no kernel starts by itself.
  std::vector<std::pair<int64_t, int64_t>> cleared_;
  int64_t sums_size_ = 0;
};

}  // namespace

// The slices are the same on any number of threads. Where those outnumber them, teams share each.
Kernel plan_slices(const Graph& graph, const Node& node, int threads) {
  constexpr int kFewestTeams = 4;
  const std::vector<int64_t>& starts = node.as_private<Sliced>()->spec.run_starts;
  auto best = std::make_shared<const SlicedKernel>(graph, node, 1);
  for (int teams = kFewestTeams;
       teams < count_of(starts) && 2 * teams <= threads && threads > 2 * kFewestTeams; teams *= 2) {
    const auto other = std::make_shared<const SlicedKernel>(graph, node, threads / teams);
    if (other->time_on(threads) < best->time_on(threads)) best = other;
  }
  Kernel kernel = kernel_for(node);
  best->describe(kernel, threads);
  kernel.may_overwrite = best->overwrites(graph);
  kernel.run = [best](const Frame& frame) { (*best)(frame); };
  if (!kernel.weights.empty())
    kernel.prepare = [best](const Frame& frame) { best->prepare(frame); };
  return kernel;
}

}  // namespace lockstep::cpu
