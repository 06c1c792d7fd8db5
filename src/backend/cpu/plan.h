#pragma once

#include "backend/cpu/kernel.h"

namespace lockstep::cpu {

/// An array as the CPU stores it, four bytes an element.
Array to_cpu_storage(const Array& array);
constexpr DType cpu_storage_of(DType dtype) {
  return is_float(dtype) ? DType::Float32 : DType::Int32;
}

/// A lowered graph as kernels and fixed offsets into an arena. Running it allocates nothing.
class Plan {
 public:
  /// A result that replaces a parameter.
  struct Update {
    int result;
    int parameter;
  };

  /// The head computes the first `head_results` results, and changes no parameter.
  Plan(const Graph& graph, const std::vector<Update>& updates, int head_results, int threads);

  /// In floats.
  int64_t arena_size() const { return arena_size_; }
  int64_t thread_scratch() const { return thread_scratch_; }
  const std::vector<Kernel>& kernels() const { return kernels_; }

  void place(float* arena);
  void bind(int parameter, void* data) {
    for (const ValueId value : in_parameter_[parameter]) slots_[value] = data;
  }
  void run_head(ThreadPool& pool, const ReplicaGroup::Member& replica) {
    run(pool, replica, 0, head_size_);
  }
  void run_rest(ThreadPool& pool, const ReplicaGroup::Member& replica) {
    run(pool, replica, head_size_, count_of(kernels_));
  }
  /// Not for results that are updates: those are in their parameters.
  const void* result(int index) const { return slots_[results_[index]]; }

 private:
  class Builder;

  void run(ThreadPool& pool, const ReplicaGroup::Member& replica, int first, int end) {
    for (int i = first; i < end; ++i)
      kernels_[i].run({slots_.data(), pool, arena_ + scratch_offsets_[i], replica});
  }

  std::vector<Kernel> kernels_;
  int head_size_ = 0;
  std::vector<ValueId> results_;
  std::vector<void*> slots_;
  std::vector<std::vector<ValueId>> in_parameter_;
  std::vector<std::pair<ValueId, int64_t>> in_arena_;
  std::vector<int64_t> scratch_offsets_;
  std::vector<Array> constants_;
  int64_t arena_size_ = 0;
  int64_t thread_scratch_ = 0;
  float* arena_ = nullptr;
};

}  // namespace lockstep::cpu
