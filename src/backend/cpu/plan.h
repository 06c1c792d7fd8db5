#pragma once

#include <map>
#include <optional>

#include "backend/cpu/prefetching.h"
#include "backend/cpu/simd/vector_ops.h"

namespace lockstep::cpu {

/// A lowered graph as kernels and fixed offsets into an arena. Running it allocates nothing, and
/// several threads may run it at once, each in its own memory. Sizes are in floats.
class Plan {
 public:
  /// A result that replaces a parameter.
  struct Update {
    int result;
    int parameter;
  };

  /// The plan, laid out in some memory. Its functions take the threads from the caller's frame.
  class Run {
   public:
    void bind(int parameter, void* data) const {
      for (const int slot : plan_->in_parameter_[parameter]) slots_[slot] = data;
    }
    /// Packs the weights among the fixed or frozen parameters, which must be bound.
    void prepare(const Frame& caller) const;
    void run_head(const Frame& caller) const { run(caller, 0, plan_->head_size_); }
    void run_rest(const Frame& caller) const {
      run(caller, plan_->head_size_, count_of(plan_->kernels_));
    }
    /// Not for results that are updates: those are in their parameters.
    const void* result(int index) const { return slots_[plan_->results_[index]]; }

   private:
    friend class Plan;

    Frame frame_of(const Frame& caller, int kernel) const;
    void aim(Frame& frame, int kernel) const;
    void run_with_extras(int kernel, const Frame& frame) const;
    void run(const Frame& caller, int first, int end) const;
    void run_fetching_ahead(int kernel, Frame frame) const;

    const Plan* plan_ = nullptr;
    void** slots_ = nullptr;
    float* arena_ = nullptr;
    float* prepared_ = nullptr;
  };

  /// The head computes the first `head_results` results, and changes no parameter.
  Plan(const Graph& graph, const std::vector<Update>& updates, int head_results,
       const Planning& planning);

  /// The table of where each value is, and then each kernel's operands.
  int64_t slots_size() const { return round_up(2 * std::ssize(constant_slots_), kWidestVector); }
  /// That table, and the arena.
  int64_t frame_size() const { return slots_size() + arena_size_; }
  int64_t prepared_size() const { return prepared_size_; }
  int64_t thread_scratch() const { return thread_scratch_; }
  /// Such as "float32 (8, 1024) from matmul in dense_1".
  const std::string& largest_value() const { return largest_value_; }
  /// Of the arena, when the most of it is in use.
  const std::map<std::string, int64_t>& sizes_by_layer() const { return sizes_by_layer_; }
  const std::vector<Kernel>& kernels() const { return kernels_; }

  int threads() const { return threads_; }
  /// On paper: of one run, and of `Run::prepare`, which other threads may call.
  double run_time() const;
  double prepare_time(int threads) const;

  /// Whether a parameter that a result replaces may share its memory with another one.
  bool may_share(int replaced, int other) const {
    return last_reads_[other] < first_writes_[replaced] && first_writes_[replaced] < INT32_MAX;
  }

  /// `memory` has `frame_size`, or `slots_size` for a run that only prepares.
  Run start(float* memory, float* prepared) const;

 private:
  class Builder;

  struct Offsets {
    int64_t scratch = 0;
    int64_t prepared = 0;
    int64_t first_operand = 0;
    /// Whether it is prepared once for many runs, outside the arena.
    bool is_prepared_once = false;
    /// Whether it has nothing to prepare and nothing to fetch ahead.
    bool only_runs = false;
  };

  std::vector<Kernel> kernels_;
  std::string largest_value_;
  std::map<std::string, int64_t> sizes_by_layer_;
  int threads_;
  int head_size_ = 0;
  std::vector<ValueId> results_;
  std::vector<void*> constant_slots_;
  std::vector<std::vector<int>> in_parameter_;
  std::vector<std::pair<int, int64_t>> in_arena_;
  /// For each parameter, the places of kernels.
  std::vector<int> last_reads_;
  std::vector<int> first_writes_;
  std::vector<Offsets> offsets_;
  std::vector<Prefetches> prefetches_;
  std::vector<Array> constants_;
  int64_t arena_size_ = 0;
  int64_t prepared_size_ = 0;
  int64_t thread_scratch_ = 0;
};

}  // namespace lockstep::cpu
