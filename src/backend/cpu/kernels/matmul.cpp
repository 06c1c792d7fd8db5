#include "backend/cpu/kernels/matmul_operands.h"
#include "backend/cpu/simd/vector_ops.h"

namespace lockstep::cpu {
namespace {

/// Runs a matmul as its MatMulConfig says. Its depths count words.
class MatMulKernel {
 public:
  MatMulKernel(const Graph& graph, const Node& node, const MatMulOperands& operands,
               const Epilogue& epilogue, const Planning& planning)
      : ops_(panel_ops_for(graph, node, operands.b)),
        a_ops_(panel_ops_for(graph, node, operands.a)),
        operands_(operands),
        epilogue_(epilogue),
        config_(choose_matmul_config(operands.problem, ops_, cache_sizes(), planning.threads)),
        rounds_result_(graph.type(epilogue.output).dtype == DType::BFloat16),
        depth_(ops_.words(problem().depth)),
        tasks_(loop_of(problem(), config_, ops_).tasks),
        down_(ceil_div(problem().rows, config_.task_rows)),
        across_(ceil_div(problem().columns, config_.task_columns)),
        packed_step_(ops_.packed_step(problem().columns)) {
    if (epilogue.addend >= 0 && parameter_of(graph, epilogue.addend) < planning.sums)
      started_sum_ = parameter_of(graph, epilogue.addend);
    const int64_t row_step = config_.a_packing == APacking::Rows ? packed_a_step()
                             : problem().transpose_a             ? 1
                                                                 : depth_;
    a_rows_ = evenly_spaced(config_.block_rows, row_step);
    c_rows_ = evenly_spaced(config_.block_rows, problem().columns);
    if (rounds_result_) sum_rows_ = evenly_spaced(config_.block_rows, packed_step_);
  }

  /// Fills in all but the functions.
  void describe(Kernel& kernel) const {
    kernel.configuration = to_string(config_) + (ops_.depth_in_word > 1 ? ", bfloat16" : "");
    kernel.started_sum = started_sum_;
    kernel.thread_scratch = packed_b_size() + packed_a_size() + sums_size() + offsets_size();
    kernel.loops = {loop_of(problem(), config_, ops_).shared_if(config_.threads > 1)};
    kernel.preparing =
        Loop::over(prepared_size(), packing_tasks(), memory_time(2)).shared_if(is_packing_shared());
    if (config_.depth_parts > 1) {
      kernel.shared_scratch = config_.depth_parts * result_size();
      kernel.loops.push_back(sum_parts_loop(config_.depth_parts, result_size()));
    }
    if (problem().columns > ops_.lanes && !config_.fetches_blocks)
      kernel.rounds = ops_.rounds(result_size() * depth_, problem().columns);
  }

  int64_t prepared_size() const {
    return config_.b_packing == Packing::Once ? panels() * depth_ * packed_step_ : 0;
  }

  void prepare(const Frame& frame) const {
    frame.pool.run(packing_tasks(), is_packing_shared(), [&](int64_t task, float* /*scratch*/) {
      const Block block{.column = task % panels() * ops_.width,
                        .k = task / panels() * kPackedRowsPerTask,
                        .depth = kPackedRowsPerTask};
      ops_.pack(b_of(frame, block), operands_.b_step(), problem().transpose_b, elements_in(block),
                std::min(ops_.width, problem().columns - block.column),
                frame.prepared + block.column * depth_ + block.k * packed_step_, packed_step_);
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
  using APacking = MatMulConfig::APacking;

  /// A box in the space of rows, columns and depth: a task, or a part of one.
  struct Block {
    int64_t matrix = 0, part = 0, row = 0, rows = 0, column = 0, columns = 0, k = 0, depth = 0;
  };

  const MatMulProblem& problem() const { return operands_.problem; }
  int64_t panels() const { return ceil_div(problem().columns, ops_.width); }
  int64_t packing_tasks() const { return panels() * ceil_div(depth_, kPackedRowsPerTask); }
  bool is_packing_shared() const { return prepared_size() > 2 * kElementsPerTask; }
  int64_t result_size() const { return problem().batch * problem().rows * problem().columns; }

  // A thread's scratch holds these four.
  int64_t packed_b_size() const {
    return config_.b_packing == Packing::PerBlock ? config_.block_depth * config_.block_columns : 0;
  }
  int64_t packed_a_size() const {
    if (config_.a_packing == APacking::None) return 0;
    return packed_a_step() *
           (config_.a_packing == APacking::Rows ? config_.block_rows : config_.block_depth);
  }
  /// A result that is rounded is summed in float32 until the last block of the depth.
  int64_t sums_size() const {
    return rounds_result_ && config_.block_depth < depth_
               ? config_.task_rows * config_.block_columns
               : 0;
  }
  int64_t offsets_size() const {
    return operands_.patches ? 2 * ops_.depth_in_word * config_.block_depth : 0;
  }

  /// An odd number of cache lines, which spreads the rows over the sets.
  int64_t packed_a_step() const {
    const int64_t length =
        config_.a_packing == APacking::Rows ? config_.block_depth : config_.block_rows;
    return ((ceil_div(length, kWidestVector) + (operands_.patches ? 1 : 0)) | 1) * kWidestVector;
  }

  int64_t elements_in(const Block& block) const {
    return std::min(block.depth * ops_.depth_in_word,
                    problem().depth - block.k * ops_.depth_in_word);
  }
  const std::byte* a_of(const Frame& frame, const Block& block) const {
    return a_ops_.element(frame.at(operands_.a), operands_.a_offset(block.matrix, block.row,
                                                                    block.k * ops_.depth_in_word));
  }
  const std::byte* b_of(const Frame& frame, const Block& block) const {
    return ops_.element(
        frame.at(operands_.b),
        operands_.b_offset(block.matrix, block.k * ops_.depth_in_word, block.column));
  }

  Block task(int64_t number) const {
    if (tasks_ == 1) return {.rows = problem().rows, .columns = problem().columns, .depth = depth_};
    const int64_t part = number / across_ / down_ % config_.depth_parts;
    const int64_t row = number / across_ % down_ * config_.task_rows;
    const int64_t column = number % across_ * config_.task_columns;
    const int64_t k = part_start(depth_, part, config_.depth_parts);
    return {number / across_ / down_ / config_.depth_parts,
            part,
            row,
            std::min(config_.task_rows, problem().rows - row),
            column,
            std::min(config_.task_columns, problem().columns - column),
            k,
            part_start(depth_, part + 1, config_.depth_parts) - k};
  }

  /// The block of a task from this place on. It has no columns past the task's end.
  Block block_at(const Block& task, int64_t row, int64_t column, int64_t k) const {
    return {task.matrix, task.part,
            row,         std::min(config_.block_rows, task.row + task.rows - row),
            column,      std::min(config_.block_columns, task.column + task.columns - column),
            k,           std::min(config_.block_depth, task.k + task.depth - k)};
  }
  Block with_next_b(const Block& task, const Block& block) const {
    return block.k + block.depth < task.k + task.depth
               ? block_at(task, task.row, block.column, block.k + block.depth)
               : block_at(task, task.row, block.column + block.columns, task.k);
  }
  Block after(const Block& task, const Block& block) const {
    return block.row + block.rows < task.row + task.rows
               ? block_at(task, block.row + block.rows, block.column, block.k)
               : with_next_b(task, block);
  }

  /// A block of b stays in the cache while the task's rows of a pass.
  void run(const Frame& frame, const Block& task, float* scratch) const {
    const bool keeps_a = task.rows <= config_.block_rows && task.depth <= config_.block_depth;
    for (Block block = block_at(task, task.row, task.column, task.k); block.columns > 0;
         block = after(task, block)) {
      if (config_.b_packing == Packing::PerBlock && block.row == task.row) {
        ops_.pack_panels(b_of(frame, block), operands_.b_step(), problem().transpose_b,
                         elements_in(block), block.columns, scratch, packed_step_);
      }
      if (config_.a_packing != APacking::None && (!keeps_a || block.column == task.column))
        pack_a(frame, block, scratch + packed_b_size());
      if (config_.fetches_blocks) {
        Lookahead ahead = next_reads(frame, task, block);
        multiply(frame, task, block, scratch, &ahead);
      } else {
        multiply(frame, task, block, scratch, frame.ahead);
      }
    }
  }

  void pack_a(const Frame& frame, const Block& block, float* packed) const {
    const int64_t depth = elements_in(block);
    if (operands_.patches) {
      auto* const offsets = reinterpret_cast<int64_t*>(packed + packed_a_size() + sums_size());
      return operands_.patches->pack(a_ops_, frame.at(operands_.a), block.k * ops_.depth_in_word,
                                     depth, block.row, block.rows, offsets, packed,
                                     packed_a_step());
    }
    const std::byte* const from = a_of(frame, block);
    const int64_t step = operands_.a_step();
    if (config_.a_packing == APacking::Columns)
      return a_ops_.pack(from, step, false, depth, block.rows, packed, packed_a_step());
    if (problem().transpose_a)
      return a_ops_.pack(from, step, true, block.rows, depth, packed, packed_a_step());
    for (int64_t row = 0; row < block.rows; ++row, packed += packed_a_step()) {
      packed[block.depth - 1] = 0;
      std::memcpy(packed, a_ops_.element(from, row * step), depth * a_ops_.element_size);
    }
  }

  /// The next block of a, and this block's share of the next one of b.
  Lookahead next_reads(const Frame& frame, const Block& task, const Block& block) const {
    Lookahead ahead(kCacheLine);
    const auto add = [&](const PanelOps& ops, const std::byte* first, int64_t step, int64_t rows,
                         int64_t length) {
      if (length == step) length *= std::exchange(rows, 1);
      if (rows * length > 0)
        ahead.add_bytes(first, length * ops.element_size, rows, step * ops.element_size);
    };
    if (const Block next = after(task, block); next.columns > 0 && !operands_.patches) {
      const auto [rows, length] = problem().transpose_a ? std::pair(elements_in(next), next.rows)
                                                        : std::pair(next.rows, elements_in(next));
      add(a_ops_, a_of(frame, next), operands_.a_step(), rows, length);
    }
    const Block next = with_next_b(task, block);
    if (next.columns > 0 && config_.b_packing == Packing::PerBlock) {
      const auto [rows, length] = problem().transpose_b
                                      ? std::pair(next.columns, elements_in(next))
                                      : std::pair(elements_in(next), next.columns);
      const int64_t first = part_start(rows, block.row - task.row, task.rows);
      add(ops_, ops_.element(b_of(frame, next), first * operands_.b_step()), operands_.b_step(),
          part_start(rows, block.row + block.rows - task.row, task.rows) - first, length);
    }
    return ahead;
  }

  void multiply(const Frame& frame, const Block& task, const Block& block, float* scratch,
                Lookahead* ahead) const {
    const bool is_first = block.k == task.k;
    const bool is_last = block.k + block.depth == depth_;
    const bool adds =
        epilogue_.addend >= 0 && task.part == 0 && (started_sum_ < 0 || !frame.starts_sums);
    const Segment segment{0, 0, block.depth};
    RoundedResult rounded{.rows = c_rows_.data()};
    Panel panel{.a = config_.a_packing == APacking::None
                         ? reinterpret_cast<const float*>(a_of(frame, block))
                         : scratch + packed_b_size(),
                .a_rows = a_rows_.data(),
                .a_step = config_.a_packing == APacking::Columns ? packed_a_step()
                          : config_.a_packing == APacking::None && problem().transpose_a
                              ? problem().rows
                              : 1,
                .b_step = config_.b_packing == Packing::None ? problem().columns : packed_step_,
                .segments = {&segment, 1},
                .c_rows = rounds_result_ ? sum_rows_.data() : c_rows_.data(),
                .rows = block.rows,
                .relu = epilogue_.relu && is_last,
                .ahead = ahead,
                .rounded = rounds_result_ && is_last ? &rounded : nullptr};
    float* const sums = scratch + packed_b_size() + packed_a_size();
    float* const c = config_.depth_parts > 1 ? frame.scratch + task.part * result_size()
                                             : frame.at(epilogue_.output);
    for (int64_t n = 0; n < block.columns; n += ops_.width) {
      const int64_t column = block.column + n;
      const int64_t at = (block.matrix * problem().rows + block.row) * problem().columns + column;
      panel.b = config_.b_packing == Packing::None
                    ? reinterpret_cast<const float*>(b_of(frame, block)) + n
                : config_.b_packing == Packing::Once
                    ? frame.prepared + column * depth_ + block.k * packed_step_
                    : scratch + n * block.depth;
      panel.columns = std::min(ops_.width, block.columns - n);
      if (rounds_result_) {
        rounded.c = frame.at<std::uint16_t>(epilogue_.output) + at;
        if (adds) rounded.addend = frame.at<std::uint16_t>(epilogue_.addend) + at;
        if (epilogue_.bias >= 0) rounded.bias = frame.at<std::uint16_t>(epilogue_.bias) + column;
        if (!is_first || !is_last)
          panel.c = sums + n * config_.task_rows + (block.row - task.row) * packed_step_;
      } else {
        panel.c = c + at;
        if (adds) panel.addend = frame.at(epilogue_.addend) + at;
        if (epilogue_.bias >= 0 && block.k == 0) panel.bias = frame.at(epilogue_.bias) + column;
      }
      if (!is_first) panel.addend = panel.c;
      ops_.multiply(panel);
    }
  }

  const PanelOps& ops_;
  /// Its packing differs where b is stored wider than a.
  const PanelOps& a_ops_;
  MatMulOperands operands_;
  Epilogue epilogue_;
  MatMulConfig config_;
  bool rounds_result_;
  int64_t depth_, tasks_, down_, across_, packed_step_;
  int started_sum_ = -1;
  std::vector<int64_t> a_rows_, c_rows_, sum_rows_;
};

}  // namespace

Kernel plan_matmul(const Graph& graph, const Node& node, const Epilogue& epilogue,
                   const Planning& planning) {
  const MatMulOperands operands(graph, node, epilogue, planning);
  if (std::optional<Kernel> thin =
          plan_thin_matmul(graph, node, operands, epilogue, planning.threads))
    return std::move(*thin);
  Kernel kernel = kernel_for(node, epilogue);
  run_with_weights(kernel, operands.b, MatMulKernel(graph, node, operands, epilogue, planning));
  return kernel;
}

}  // namespace lockstep::cpu
