#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/cpu/thread_pool.h"
#include "backend/replica_group.h"
#include "graph/graph.h"

// On the CPU every element takes four bytes: booleans are int32, and bfloat16 is float32.
namespace lockstep::cpu {

/// What a kernel sees when it runs.
struct Frame {
  void* const* slots;
  ThreadPool& pool;
  /// Shared by the kernel's tasks.
  float* scratch;
  ReplicaGroup::Member replica{};

  template <class T = float>
  T* at(ValueId value) const {
    return static_cast<T*>(slots[value]);
  }
};

/// One or more nodes, with every choice already made.
struct Kernel {
  std::string name;
  std::function<void(const Frame&)> run{};
  std::vector<ValueId> reads{};
  std::vector<ValueId> writes{};
  /// Pairs of (written, read) values that may share memory.
  std::vector<std::pair<ValueId, ValueId>> may_overwrite{};
  int64_t shared_scratch = 0;
  int64_t thread_scratch = 0;
};

/// A bias and a relu that a product applies before it stores its result.
struct Epilogue {
  ValueId bias = -1;
  bool relu = false;
  /// The value that results.
  ValueId output = -1;
};

/// Below these amounts, waking another thread costs more than it saves.
inline constexpr int64_t kElementsPerTask = 8192;
inline constexpr int64_t kProductsWorthSharing = 200'000;

/// A kernel that reads and writes what `node` does.
Kernel kernel_for(const Node& node);
Kernel kernel_for(const Node& node, const Epilogue& epilogue);

/// Part `part` of `parts` of a range starts here.
constexpr int64_t part_start(int64_t size, int64_t part, int64_t parts) {
  return size * part / parts;
}
void copy_elements(ThreadPool& pool, const void* from, void* to, int64_t count);
void zero_elements(ThreadPool& pool, void* to, int64_t count);
/// Adds `parts` arrays of `size`, which lie one after another, in order.
void sum_parts(ThreadPool& pool, const float* first, int64_t parts, int64_t size, float* total);

// `threads` only balances the load: the order of every sum depends on shapes alone.
Kernel plan_matmul(const Graph& graph, const Node& node, const Epilogue& epilogue, int threads);
Kernel plan_convolution(const Graph& graph, const Node& node, const Epilogue& epilogue,
                        int threads);
Kernel plan_kernel_gradient(const Graph& graph, const Node& node, int threads);
/// Any of the three convolution ops, with groups too.
Kernel plan_onednn_convolution(const Graph& graph, const Node& node);
Kernel plan_pooling(const Graph& graph, const Node& node);
Kernel plan_movement(const Graph& graph, const Node& node);
Kernel plan_reduction(const Graph& graph, const Node& node);
Kernel plan_lookup(const Graph& graph, const Node& node);
Kernel plan_lstm(const Graph& graph, const Node& node, int threads);
Kernel plan_lstm_gradient(const Graph& graph, const Node& node, int threads);
Kernel plan_collective(const Graph& graph, const Node& node);
Kernel plan_scan(const Graph& graph, const Node& node, int threads);

}  // namespace lockstep::cpu
