#include "backend/cpu/plan.h"

#include <cstring>

#include "backend/cpu/arena.h"
#include "backend/cpu/fusion.h"
#include "backend/cpu/profiler.h"
#include "backend/cpu/select_kernels.h"
#include "backend/cpu/simd/lookahead.h"
#include "backend/cpu/slicing/sliced_ops.h"
#include "core/fail.h"

namespace lockstep::cpu {

namespace {

void call(const Kernel& kernel, const std::function<void(const Frame&)>& function,
          const Frame& frame) {
  if (frame.profiler == nullptr) return function(frame);
  frame.profiler->time(kernel, function, frame, &function == &kernel.run);
}

std::string describe_largest_value(const Graph& graph, const std::vector<Kernel>& kernels) {
  const Kernel* maker = nullptr;
  ValueId largest = -1;
  for (const Kernel& kernel : kernels) {
    for (const ValueId value : kernel.writes) {
      if (value >= graph.value_count()) continue;
      if (maker == nullptr || graph.elements(value) > graph.elements(largest))
        std::tie(maker, largest) = std::pair(&kernel, value);
    }
  }
  if (maker == nullptr) return "none";
  return text("{} {} from {}{}", graph.type(largest).dtype, graph.shape(largest), maker->name,
              maker->layer.empty() ? "" : " in " + maker->layer);
}

const std::string& layer_of(const Graph& graph, ValueId value) {
  const Node& node = graph.producer(value);
  const auto* slices = node.as_private<Sliced>();
  if (slices == nullptr) return node.scope;
  const Graph& body = *slices->spec.body;
  return body.producer(body.results[value - node.output()]).scope;
}

}  // namespace

/// Decides where each value lives: in a parameter, in a constant, or in a block of the arena.
class Plan::Builder {
 public:
  Builder(Plan& plan, const Graph& graph, const std::vector<Update>& updates)
      : plan_(plan), graph_(graph), updates_(updates) {
    for (ValueId value = 0; value < graph.value_count(); ++value)
      values_.push_back({floats_in(graph.type(value)), byte_size(graph.type(value))});
    for (const Kernel& kernel : plan.kernels_) {
      for (const auto& [value, size] : kernel.own_sizes) values_[value].size = size;
    }
    for (int i = 0; i < count_of(graph.parameters); ++i) values_[graph.parameters[i]].parameter = i;
    for (const ValueId result : graph.results) plan.results_.push_back(storage_of(graph, result));
  }

  void build(int head_results) {
    rescue_replaced_parameters();
    trace_lifetimes();
    for (int i = 0; i < head_results; ++i)
      plan_.head_size_ = std::max(plan_.head_size_, values_[plan_.results_[i]].writer + 1);
    for (const ValueId parameter : graph_.parameters)
      plan_.last_reads_.push_back(values_[parameter].last_reader);
    plan_.first_writes_.assign(graph_.parameters.size(), INT32_MAX);
    Copies copies;
    for (const Update& update : updates_) {
      const ValueId value = plan_.results_[update.result];
      const ValueId parameter = graph_.parameters[update.parameter];
      if (can_write_in_place(value, parameter)) {
        values_[value].parameter = update.parameter;
        plan_.first_writes_[update.parameter] = values_[value].writer;
      } else if (value != parameter) {
        copies.push_back({value, parameter, values_[value].bytes});
      }
    }
    add_copies(copies);
    fill_slots(allocate_blocks());
  }

 private:
  static constexpr int kForever = INT32_MAX;

  struct Value {
    int64_t size;
    int64_t bytes;
    int writer = -1;
    int last_reader = -1;
    int parameter = -1;
    int block = -1;
  };

  struct Copy {
    ValueId from, to;
    int64_t bytes;
  };
  using Copies = std::vector<Copy>;

  void add_copies(const Copies& copies) {
    if (copies.empty()) return;
    Kernel& kernel = plan_.kernels_.emplace_back(Kernel{"copy"});
    for (const Copy& copy : copies) {
      kernel.reads.push_back(copy.from);
      kernel.writes.push_back(copy.to);
      kernel.loops.push_back(copy_loop(copy.bytes));
    }
    kernel.run = [copies](const Frame& frame) {
      for (const auto& [from, to, bytes] : copies) {
        if (bytes == sizeof(float)) {
          std::memcpy(frame.at(to), frame.at(from), sizeof(float));
        } else {
          copy_bytes(frame.pool, frame.at(from), frame.at(to), bytes);
        }
      }
    };
  }

  /// A result that is the old value of an updated parameter needs memory of its own.
  void rescue_replaced_parameters() {
    for (ValueId& result : plan_.results_) {
      const auto replaces_it = [&](const Update& update) {
        return graph_.parameters[update.parameter] == result &&
               storage_of(graph_, graph_.results[update.result]) != result;
      };
      if (std::none_of(updates_.begin(), updates_.end(), replaces_it)) continue;
      values_.push_back({values_[result].size, values_[result].bytes});
      add_copies({{result, count_of(values_) - 1, values_[result].bytes}});
      result = count_of(values_) - 1;
    }
  }

  void trace_lifetimes() {
    for (int i = 0; i < count_of(plan_.kernels_); ++i) {
      for (const ValueId value : plan_.kernels_[i].reads) values_[value].last_reader = i;
      for (const ValueId value : plan_.kernels_[i].writes)
        values_[value].writer = values_[value].last_reader = i;
    }
    for (const ValueId result : plan_.results_) values_[result].last_reader = kForever;
  }

  bool can_write_in_place(ValueId value, ValueId parameter) const {
    const int writer = values_[value].writer;
    if (writer < plan_.head_size_ || values_[value].parameter >= 0) return false;
    const int last_reader = values_[parameter].last_reader;
    return last_reader < writer ||
           (last_reader == writer &&
            contains(plan_.kernels_[writer].may_overwrite, std::pair(value, parameter)));
  }

  std::vector<Lifetime> allocate_blocks() {
    std::vector<Lifetime> blocks;
    std::vector<int> scratch_blocks;
    for (int i = 0; i < count_of(plan_.kernels_); ++i) {
      const Kernel& kernel = plan_.kernels_[i];
      plan_.thread_scratch_ = std::max(plan_.thread_scratch_, kernel.thread_scratch);
      scratch_blocks.push_back(count_of(blocks));
      blocks.push_back({kernel.shared_scratch, i, i, 0, kernel.layer});
      Offsets& offsets = plan_.offsets_.emplace_back();
      offsets.is_prepared_once = kernel.is_prepared_once;
      offsets.prepared = offsets.is_prepared_once ? plan_.prepared_size_
                                                  : round_up(kernel.shared_scratch, kWidestVector);
      if (offsets.is_prepared_once) {
        plan_.prepared_size_ += round_up(kernel.prepared_size, kWidestVector);
      } else {
        blocks.back().size = offsets.prepared + kernel.prepared_size;
      }
      for (const ValueId written : kernel.writes) {
        Value& value = values_[written];
        if (value.parameter >= 0) continue;
        for (const auto& [output, input] : kernel.may_overwrite) {
          Value& dying = values_[input];
          if (output != written || value.block >= 0 || dying.block < 0 || dying.last_reader != i)
            continue;
          value.block = dying.block;
          dying.last_reader = -1;
        }
        if (value.block < 0) {
          value.block = count_of(blocks);
          blocks.push_back({value.size, i, i});
        }
        blocks[value.block].last = value.last_reader;
        if (written < graph_.value_count()) blocks[value.block].layer = layer_of(graph_, written);
      }
    }
    plan_.arena_size_ = assign_offsets(blocks);
    plan_.sizes_by_layer_ = sizes_at_peak(blocks);
    for (size_t i = 0; i < scratch_blocks.size(); ++i)
      plan_.offsets_[i].scratch = blocks[scratch_blocks[i]].offset;
    return blocks;
  }

  void fill_slots(const std::vector<Lifetime>& blocks) {
    plan_.constant_slots_.resize(values_.size());
    plan_.in_parameter_.resize(graph_.parameters.size());
    for (ValueId id = 0; id < count_of(values_); ++id) fill_slot(id, id, blocks);
    for (int i = 0; i < count_of(plan_.kernels_); ++i) {
      plan_.offsets_[i].first_operand = std::ssize(plan_.constant_slots_);
      for (const KernelOperand& operand : plan_.kernels_[i].operands) {
        const int slot = count_of(plan_.constant_slots_);
        plan_.constant_slots_.push_back(nullptr);
        if (operand.value >= 0) {
          fill_slot(slot, operand.value, blocks);
        } else {
          plan_.in_arena_.emplace_back(slot, plan_.offsets_[i].scratch + operand.offset);
        }
      }
    }
  }

  void fill_slot(int slot, ValueId id, const std::vector<Lifetime>& blocks) {
    const ValueId stored = id < graph_.value_count() ? storage_of(graph_, id) : id;
    const Value& value = values_[stored];
    if (value.parameter >= 0) {
      plan_.in_parameter_[value.parameter].push_back(slot);
    } else if (value.block >= 0) {
      plan_.in_arena_.emplace_back(slot, blocks[value.block].offset);
    } else if (stored != slot) {
      plan_.constant_slots_[slot] = plan_.constant_slots_[stored];
    } else if (const std::optional<Array> known = known_value(graph_, id)) {
      plan_.constant_slots_[slot] = plan_.constants_.emplace_back(*known).bytes();
    }
  }

  Plan& plan_;
  const Graph& graph_;
  const std::vector<Update>& updates_;
  std::vector<Value> values_;
};

Plan::Plan(const Graph& graph, const std::vector<Update>& updates, int head_results,
           const Planning& planning)
    : kernels_(select_kernels(graph, planning)),
      largest_value_(describe_largest_value(graph, kernels_)),
      threads_(planning.threads) {
  static std::atomic<int64_t> kernels_made = 0;
  Builder(*this, graph, updates).build(head_results);
  for (Kernel& kernel : kernels_) kernel.number = kernels_made++;
  prefetches_.resize(kernels_.size());
  // A team would have to share one cursor, and each member has a cache of its own.
  if (planning.is_slice && planning.threads == 1)
    prefetches_ = plan_prefetches(graph, kernels_, planning.moves_on);
  for (size_t i = 0; i < kernels_.size(); ++i)
    offsets_[i].only_runs =
        (!kernels_[i].prepare || offsets_[i].is_prepared_once) && prefetches_[i].ranges.empty();
}

double Plan::run_time() const {
  constexpr double kCallTime = 50;
  double time = 0;
  for (size_t i = 0; i < kernels_.size(); ++i) {
    time += kCallTime + time_on(threads_, kernels_[i].loops);
    if (!offsets_[i].is_prepared_once) time += kernels_[i].preparing.time_on(threads_);
  }
  return time;
}

double Plan::prepare_time(int threads) const {
  double time = 0;
  for (size_t i = 0; i < kernels_.size(); ++i) {
    if (offsets_[i].is_prepared_once) time += kernels_[i].preparing.time_on(threads);
  }
  return time;
}

Plan::Run Plan::start(float* memory, float* prepared) const {
  Run run;
  run.plan_ = this;
  run.slots_ = reinterpret_cast<void**>(memory);
  run.arena_ = memory + slots_size();
  run.prepared_ = prepared;
  std::copy(constant_slots_.begin(), constant_slots_.end(), run.slots_);
  for (const auto& [slot, offset] : in_arena_) run.slots_[slot] = run.arena_ + offset;
  return run;
}

inline void Plan::Run::aim(Frame& frame, int kernel) const {
  const Offsets& offsets = plan_->offsets_[kernel];
  frame.scratch = arena_ + offsets.scratch;
  frame.prepared = (offsets.is_prepared_once ? prepared_ : frame.scratch) + offsets.prepared;
  frame.operands = reinterpret_cast<float* const*>(slots_ + offsets.first_operand);
}

Frame Plan::Run::frame_of(const Frame& caller, int kernel) const {
  Frame frame = caller;
  frame.slots = slots_;
  frame.ahead = nullptr;
  aim(frame, kernel);
  return frame;
}

void Plan::Run::prepare(const Frame& caller) const {
  for (int i = 0; i < count_of(plan_->kernels_); ++i) {
    const Kernel& kernel = plan_->kernels_[i];
    if (plan_->offsets_[i].is_prepared_once) call(kernel, kernel.prepare, frame_of(caller, i));
  }
}

void Plan::Run::run(const Frame& caller, int first, int end) const {
  if (first == end) return;
  Frame frame = frame_of(caller, first);
  for (int i = first; i < end; ++i) {
    aim(frame, i);
    if (plan_->offsets_[i].only_runs && caller.profiler == nullptr) {
      plan_->kernels_[i].run(frame);
    } else {
      run_with_extras(i, frame);
    }
  }
}

void Plan::Run::run_with_extras(int kernel, const Frame& frame) const {
  const Kernel& own = plan_->kernels_[kernel];
  if (own.prepare && !plan_->offsets_[kernel].is_prepared_once) call(own, own.prepare, frame);
  plan_->prefetches_[kernel].ranges.empty() ? call(own, own.run, frame)
                                            : run_fetching_ahead(kernel, frame);
}

void Plan::Run::run_fetching_ahead(int kernel, Frame frame) const {
  const Prefetches& prefetches = plan_->prefetches_[kernel];
  Lookahead ahead(prefetches.step);
  for (const Prefetches::Range& range : prefetches.ranges) {
    ahead.add(range.value < 0 ? frame_of(frame, range.kernel).prepared
                              : frame.at(range.value) + range.offset,
              range.size);
  }
  frame.ahead = &ahead;
  call(plan_->kernels_[kernel], plan_->kernels_[kernel].run, frame);
}

}  // namespace lockstep::cpu
