#include "backend/cpu/kernel.h"
#include "backend/cpu/kernels/matmul_config.h"

namespace lockstep::cpu {
namespace {

/// Runs a matmul as its MatMulConfig says.
class MatMulKernel {
 public:
  MatMulKernel(const Graph& graph, const Node& node, const Epilogue& epilogue,
               const Planning& planning)
      : a_(node.inputs[0]), b_(node.inputs[1]), epilogue_(epilogue) {
    const auto [transpose_a, transpose_b] = node.get<MatMulSpec>();
    const Shape& shape = graph.shape(node.output());
    problem_ = {shape.axes(0, -2).elements(), shape.dim(-2), shape.dim(-1),
                graph.shape(a_).dim(transpose_a ? -2 : -1), transpose_a};
    problem_.transpose_b = transpose_b && problem_.depth > 1 && problem_.columns > 1;
    // One column would leave the lanes empty, and it lies in memory as its transpose does.
    if (problem_.columns == 1 && transpose_a && epilogue.bias < 0) {
      std::swap(a_, b_);
      std::swap(problem_.rows, problem_.columns);
      problem_.transpose_a = false;
    }
    problem_.is_b_fixed = planning.is_fixed(graph, b_);
    problem_.may_split_depth = transpose_a && !epilogue.relu && !planning.is_slice;
    config_ = choose_matmul_config(problem_, ops_, cache_sizes(), planning.threads);

    if (epilogue.addend >= 0 && parameter_of(graph, epilogue.addend) < planning.sums)
      started_sum_ = parameter_of(graph, epilogue.addend);
    a_rows_ = evenly_spaced(config_.task_rows, config_.packs_a        ? packed_a_step()
                                               : problem_.transpose_a ? 1
                                                                      : problem_.depth);
    c_rows_ = evenly_spaced(config_.task_rows, problem_.columns);
    tasks_ = loop_of(problem_, config_, ops_).tasks;
    down_ = ceil_div(problem_.rows, config_.task_rows);
    across_ = ceil_div(problem_.columns, config_.task_columns);
    packed_step_ = ops_.packed_step(problem_.columns);
  }

  ValueId right_operand() const { return b_; }

  /// Fills in all but the functions.
  void describe(Kernel& kernel) const {
    kernel.configuration = to_string(config_);
    kernel.started_sum = started_sum_;
    kernel.thread_scratch =
        packed_b_size() + (config_.packs_a ? config_.task_rows * packed_a_step() : 0);
    kernel.loops = {loop_of(problem_, config_, ops_).shared_if(config_.threads > 1)};
    kernel.preparing =
        Loop::over(prepared_size(), packing_tasks(), memory_time(2)).shared_if(is_packing_shared());
    if (config_.depth_parts > 1) {
      kernel.shared_scratch = config_.depth_parts * result_size();
      kernel.loops.push_back(sum_parts_loop(config_.depth_parts, result_size()));
    }
    if (problem_.columns > ops_.lanes)
      kernel.rounds = ops_.rounds(result_size() * problem_.depth, problem_.columns);
  }

  int64_t prepared_size() const {
    return config_.b_packing == Packing::Once ? panels() * problem_.depth * packed_step_ : 0;
  }

  void prepare(const Frame& frame) const {
    const int64_t depth = problem_.depth;
    frame.pool.run(packing_tasks(), is_packing_shared(), [&](int64_t task, float* /*scratch*/) {
      const int64_t k = task / panels() * kPackedRowsPerTask;
      const int64_t first = task % panels() * ops_.width;
      ops_.pack(frame.at(b_) + b_offset(k, first), b_step(), problem_.transpose_b,
                std::min(kPackedRowsPerTask, depth - k),
                std::min(ops_.width, problem_.columns - first),
                frame.prepared + first * depth + k * packed_step_, packed_step_);
    });
  }

  void operator()(const Frame& frame) const {
    frame.pool.run(tasks_, config_.threads > 1,
                   [&](int64_t number, float* scratch) { run(frame, task(number), scratch); });
    if (config_.depth_parts > 1) {
      sum_parts(frame.pool, frame.scratch, config_.depth_parts, result_size(),
                frame.at(epilogue_.output));
    }
  }

 private:
  using Packing = MatMulConfig::Packing;

  struct Task {
    int64_t matrix, row, column;
    int64_t part, first_k, end_k;
  };

  int64_t panels() const { return ceil_div(problem_.columns, ops_.width); }
  int64_t packing_tasks() const { return panels() * ceil_div(problem_.depth, kPackedRowsPerTask); }
  bool is_packing_shared() const { return prepared_size() > 2 * kElementsPerTask; }
  int64_t result_size() const { return problem_.batch * problem_.rows * problem_.columns; }
  int64_t b_step() const { return problem_.transpose_b ? problem_.depth : problem_.columns; }
  int64_t b_offset(int64_t k, int64_t column) const {
    return problem_.transpose_b ? column * b_step() + k : k * b_step() + column;
  }
  int64_t packed_a_step() const { return round_up(problem_.depth, ops_.lanes); }
  int64_t packed_b_size() const {
    return config_.b_packing == Packing::PerBlock ? config_.block_depth * config_.block_columns : 0;
  }

  Task task(int64_t number) const {
    if (tasks_ == 1) return {0, 0, 0, 0, 0, problem_.depth};
    const int64_t part = number / across_ / down_ % config_.depth_parts;
    return {number / across_ / down_ / config_.depth_parts,
            number / across_ % down_ * config_.task_rows,
            number % across_ * config_.task_columns,
            part,
            part_start(problem_.depth, part, config_.depth_parts),
            part_start(problem_.depth, part + 1, config_.depth_parts)};
  }

  void run(const Frame& frame, const Task& task, float* scratch) const {
    const int64_t rows = problem_.rows;
    const int64_t depth = problem_.depth;
    Panel panel{.a = frame.at(a_) + task.matrix * rows * depth +
                     (problem_.transpose_a ? task.row : task.row * depth),
                .a_rows = a_rows_.data(),
                .a_step = problem_.transpose_a ? rows : 1,
                .b_step = config_.b_packing == Packing::None ? problem_.columns : packed_step_,
                .c_rows = c_rows_.data(),
                .rows = std::min(config_.task_rows, rows - task.row),
                .ahead = frame.ahead};
    if (config_.packs_a) {
      float* const packed = scratch + packed_b_size();
      ops_.pack(panel.a, rows, true, panel.rows, depth, packed, packed_a_step());
      panel.a = packed;
      panel.a_step = 1;
    }
    const int64_t end = std::min(task.column + config_.task_columns, problem_.columns);
    for (int64_t first = task.column; first < end; first += config_.block_columns)
      run_columns(frame, task, panel, first, std::min(first + config_.block_columns, end), scratch);
  }

  /// `panel` has the rows of a. The columns are those from `first` up to `end`.
  void run_columns(const Frame& frame, const Task& task, Panel& panel, int64_t first, int64_t end,
                   float* scratch) const {
    const int64_t depth = problem_.depth;
    const int64_t columns = problem_.columns;
    const float* const b = frame.at(b_) + task.matrix * depth * columns;
    const int64_t offset = (task.matrix * problem_.rows + task.row) * columns;
    float* const c = offset + (config_.depth_parts > 1 ? frame.scratch + task.part * result_size()
                                                       : frame.at(epilogue_.output));
    const bool adds =
        epilogue_.addend >= 0 && task.part == 0 && (started_sum_ < 0 || !frame.starts_sums);
    const float* const addend = adds ? frame.at(epilogue_.addend) + offset : nullptr;
    Segment segment{};
    panel.segments = {&segment, 1};
    for (int64_t k = task.first_k; k < task.end_k; k += config_.block_depth) {
      segment = {k * panel.a_step, 0, std::min(config_.block_depth, task.end_k - k)};
      if (config_.b_packing == Packing::PerBlock) {
        ops_.pack_panels(b + b_offset(k, first), b_step(), problem_.transpose_b, segment.depth,
                         end - first, scratch, packed_step_);
      }
      for (int64_t column = first; column < end; column += ops_.width) {
        panel.b = config_.b_packing == Packing::None ? b + k * columns + column
                  : config_.b_packing == Packing::Once
                      ? frame.prepared + column * depth + k * packed_step_
                      : scratch + (column - first) * segment.depth;
        panel.c = c + column;
        panel.columns = std::min(ops_.width, end - column);
        panel.bias = k == 0 && epilogue_.bias >= 0 ? frame.at(epilogue_.bias) + column : nullptr;
        panel.addend = k > task.first_k ? panel.c : addend != nullptr ? addend + column : nullptr;
        panel.relu = epilogue_.relu && k + segment.depth == depth;
        ops_.multiply(panel);
      }
    }
    panel.segments = {};
  }

  const PanelOps& ops_ = panel_ops();
  ValueId a_, b_;
  Epilogue epilogue_;
  MatMulProblem problem_;
  MatMulConfig config_;
  int64_t tasks_, down_, across_, packed_step_;
  int started_sum_ = -1;
  std::vector<int64_t> a_rows_;
  std::vector<int64_t> c_rows_;
};

}  // namespace

Kernel plan_matmul(const Graph& graph, const Node& node, const Epilogue& epilogue,
                   const Planning& planning) {
  Kernel kernel = kernel_for(node, epilogue);
  MatMulKernel product(graph, node, epilogue, planning);
  const ValueId weights = product.right_operand();
  run_with_weights(kernel, weights, std::move(product));
  return kernel;
}

}  // namespace lockstep::cpu
