#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backend/cpu/cost_model.h"
#include "backend/cpu/threads/thread_pool.h"
#include "backend/replica_group.h"
#include "graph/graph.h"

namespace lockstep::cpu {

class Lookahead;
class Plan;
class Profiler;

/// What a kernel sees when it runs.
struct Frame {
  Workers pool;
  ReplicaGroup::Member replica{};
  Profiler* profiler = nullptr;
  void* const* slots = nullptr;
  /// Shared by the kernel's tasks.
  float* scratch = nullptr;
  /// What the kernel's `prepare` left.
  float* prepared = nullptr;
  /// Only in a slice.
  Lookahead* ahead = nullptr;
  /// In the first slice of a run, where the sums that kernels start hold nothing yet.
  bool starts_sums = false;
  /// Where each of `Kernel::operands` is.
  float* const* operands = nullptr;

  template <class T = float>
  T* at(ValueId value) const {
    return static_cast<T*>(slots[value]);
  }
};

/// A value, or else a place in the kernel's shared scratch.
struct KernelOperand {
  ValueId value = -1;
  int64_t offset = 0;
};

/// One or more nodes, with every choice already made.
struct Kernel {
  std::string name;
  std::function<void(const Frame&)> run{};
  std::vector<ValueId> reads{};
  std::vector<ValueId> writes{};
  /// Pairs of (written, read) values that may share memory.
  std::vector<std::pair<ValueId, ValueId>> may_overwrite{};
  /// Written values that it lays out in its own way, and their sizes.
  std::vector<std::pair<ValueId, int64_t>> own_sizes{};
  int64_t shared_scratch = 0;
  int64_t thread_scratch = 0;
  /// Optional. The plan keeps a table of their addresses, which a short kernel has no time to make.
  std::vector<KernelOperand> operands{};

  /// Optional. Packs the `weights` before `run`; in a loop that leaves them fixed, only once.
  std::function<void(const Frame&)> prepare{};
  std::vector<ValueId> weights{};
  int64_t prepared_size = 0;
  /// Whether what it prepares outlasts a run of its plan.
  bool is_prepared_once = false;

  /// What `run` and `prepare` do, on paper. A kernel that lists nothing counts as serial.
  std::vector<Loop> loops{};
  Loop preparing{};
  /// Optional. The kernels that it runs over and over.
  std::shared_ptr<const Plan> body{};

  /// If positive, it fetches ahead in about so many rounds of its inner loop.
  int64_t rounds = 0;

  /// The parameter of a slice that it adds to, and does not read under `Frame::starts_sums`.
  int started_sum = -1;

  // For profiles.
  int64_t number = 0;
  std::string layer{};
  std::string configuration{};
  double flops = 0;
};

/// What kernels are chosen for.
struct Planning {
  /// Only to balance the load: the order of a kernel's sums depends on shapes alone.
  int threads = 1;
  /// In the body of a loop, the parameters from this one on stay the same from run to run.
  int first_fixed = INT32_MAX;
  /// Whether it is for a slice of the batch. `threads` is then the size of the team that runs it.
  bool is_slice = false;
  /// In a slice, the parameters whose memory the next slice follows.
  std::vector<bool> moves_on{};
  /// In a slice, the parameters before this one are sums over slices.
  int sums = 0;
  /// In a step, the parameters that it reads and never replaces, and how many floats may be spent
  /// on keeping them packed. Neither bears on a result.
  std::vector<bool> frozen{};
  int64_t room_for_frozen = 0;

  bool is_fixed(const Graph& graph, ValueId value) const;
  /// Whether the value is frozen, and there is room for `size` floats.
  bool may_keep(const Graph& graph, ValueId value, int64_t size) const;
  /// The chunks in which a sum over so many elements is taken, from shapes alone.
  int64_t chunks_of_sum(int64_t elements, int64_t most) const;
};

/// The nodes that read it, and the graph itself if it is a result.
int64_t count_readers(const Graph& graph, ValueId value);
inline bool is_read(const Graph& graph, ValueId value) { return count_readers(graph, value) > 0; }

/// Whether no other operand of the node is in the memory of this one.
bool is_only_use(const Graph& graph, const Node& node, int operand);

/// The room that a value takes. The CPU counts all memory in floats.
inline int64_t floats_in(const Type& type) { return ceil_div(byte_size(type), sizeof(float)); }

/// The place among the parameters of the one that holds `value`, or -1.
int parameter_of(const Graph& graph, ValueId value);

/// Makes `kernel` run an object that has `operator()`, `describe`, `prepare` and `prepared_size`.
template <class Product>
void run_with_weights(Kernel& kernel, ValueId weights, Product product) {
  const auto shared = std::make_shared<const Product>(std::move(product));
  kernel.run = [shared](const Frame& frame) { (*shared)(frame); };
  shared->describe(kernel);
  kernel.prepared_size = shared->prepared_size();
  if (kernel.prepared_size == 0) return;
  kernel.prepare = [shared](const Frame& frame) { shared->prepare(frame); };
  kernel.weights = {weights};
}

/// What a product applies before it stores its result, in this order.
struct Epilogue {
  ValueId bias = -1;
  /// As large as the result.
  ValueId addend = -1;
  bool may_overwrite_addend = false;
  bool relu = false;
  /// The value that results.
  ValueId output = -1;
};

/// Below these amounts, waking another thread costs more than it saves.
inline constexpr int64_t kElementsPerTask = 8192;
inline constexpr int64_t kProductsWorthSharing = 200'000;
/// A task that packs a weight takes up to so many rows of one panel.
inline constexpr int64_t kPackedRowsPerTask = 128;

/// A kernel that reads and writes what `node` does.
Kernel kernel_for(const Node& node);
Kernel kernel_for(const Node& node, const Epilogue& epilogue);

void copy_bytes(const Workers& pool, const void* from, void* to, int64_t count);
void zero_bytes(const Workers& pool, void* to, int64_t count);
/// Adds `parts` arrays of `size`, which lie one after another, in order.
void sum_parts(const Workers& pool, const float* first, int64_t parts, int64_t size, float* total);
Loop sum_parts_loop(int64_t parts, int64_t size);
/// Of `copy_bytes`, or at most of `zero_bytes`.
Loop copy_loop(int64_t bytes);

/// Whether `plan_matmul` takes this convolution op.
bool runs_as_matmul(const Graph& graph, const Node& node);
Kernel plan_matmul(const Graph& graph, const Node& node, const Epilogue& epilogue,
                   const Planning& planning);
Kernel plan_convolution(const Graph& graph, const Node& node, const Epilogue& epilogue,
                        int threads);
Kernel plan_kernel_gradient(const Graph& graph, const Node& node, const Planning& planning);
/// Any of the three convolution ops. Nothing, unless the window is 3x3 and that saves time.
std::optional<Kernel> plan_winograd(const Graph& graph, const Node& node, const Epilogue& epilogue,
                                    const Planning& planning);
/// Any of the three convolution ops, where `is_depthwise`.
Kernel plan_depthwise_convolution(const Graph& graph, const Node& node, const Planning& planning);
Kernel plan_pooling(const Graph& graph, const Node& node, const Planning& planning);
Kernel plan_movement(const Graph& graph, const Node& node);
Kernel plan_reduction(const Graph& graph, const Node& node);
Kernel plan_gather(const Graph& graph, const Node& node);
/// Whether the node is a form of an LSTM, or of its gradient, that runs without being decomposed.
bool has_lstm_kernel(const Graph& graph, const Node& node);
Kernel plan_lstm(const Graph& graph, const Node& node, const Planning& planning);
/// Of Op::Attention and Op::AttentionGrad.
Kernel plan_attention(const Graph& graph, const Node& node, const Planning& planning);
Kernel plan_attention_gradient(const Graph& graph, const Node& node, const Planning& planning);
Kernel plan_slices(const Graph& graph, const Node& node, int threads);
Kernel plan_collective(const Graph& graph, const Node& node);
Kernel plan_bodies(const Graph& graph, const Node& node, int threads);
/// For any op and dtype that has no tuned kernel.
Kernel plan_plain(const Graph& graph, const Node& node);

}  // namespace lockstep::cpu
