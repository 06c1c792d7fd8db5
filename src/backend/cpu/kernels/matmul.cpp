#include "backend/cpu/kernel.h"
#include "backend/cpu/simd/panel.h"

namespace lockstep::cpu {
namespace {

/// A task is one panel of columns by one block of rows. It packs its own part of b, unless b is
/// fixed in a loop, which then packs all of it once.
class MatMulKernel {
 public:
  MatMulKernel(const Graph& graph, const Node& node, const Epilogue& epilogue,
               const Planning& planning)
      : spec_(node.get<MatMulSpec>()), a_(node.inputs[0]), b_(node.inputs[1]), epilogue_(epilogue) {
    const int threads = planning.threads;
    const Shape& shape = graph.shape(node.output());
    batch_ = shape.axes(0, -2).elements();
    rows_ = shape.dim(-2);
    columns_ = shape.dim(-1);
    depth_ = graph.shape(a_).dim(spec_.transpose_a ? -2 : -1);
    panels_ = ceil_div(columns_, ops_.width);
    shared_ = batch_ * rows_ * round_up(columns_, ops_.lanes) * depth_ >= kProductsWorthSharing;

    // A transposed a is read a cache line for each k, so fewer of them fit.
    const int64_t most_depth = spec_.transpose_a ? 256 : 1024;
    block_depth_ = ceil_div(depth_, ceil_div(depth_, most_depth));
    constexpr int64_t kMostRows = 12 * kPanelRowMultiple;
    const int64_t wanted_blocks =
        shared_ && threads > 1 ? ceil_div(int64_t{2} * threads, batch_ * panels_) : 1;
    const int64_t blocks = std::max(wanted_blocks, ceil_div(rows_, kMostRows));
    block_rows_ = std::min(rows_, round_up(ceil_div(rows_, blocks), kPanelRowMultiple));
    packs_ = spec_.transpose_b || (panels_ > 1 && block_rows_ > kPanelRowMultiple / 2);
    is_prepared_ =
        (spec_.transpose_b || panels_ > 1) && batch_ == 1 && planning.is_fixed(graph, b_);
    if (is_prepared_) packs_ = false;
    a_rows_ = evenly_spaced(block_rows_, spec_.transpose_a ? 1 : depth_);
    c_rows_ = evenly_spaced(block_rows_, columns_);
  }

  int64_t thread_scratch() const { return packs_ ? block_depth_ * ops_.width : 0; }

  int64_t prepared_size() const {
    return is_prepared_ ? panels_ * depth_ * ops_.packed_step(columns_) : 0;
  }

  int64_t rounds() const {
    return columns_ > ops_.lanes ? ops_.rounds(batch_ * rows_ * columns_ * depth_, columns_) : 0;
  }

  void prepare(const Frame& frame) const {
    const int64_t step = ops_.packed_step(columns_);
    frame.pool.run(panels_, prepared_size() > 2 * kElementsPerTask,
                   [&](int64_t panel, float* /*scratch*/) {
                     const int64_t column = panel * ops_.width;
                     ops_.pack(frame.at(b_) + (spec_.transpose_b ? column * depth_ : column),
                               spec_.transpose_b ? depth_ : columns_, spec_.transpose_b, depth_,
                               std::min(ops_.width, columns_ - column),
                               frame.prepared + panel * depth_ * step, step);
                   });
  }

  void operator()(const Frame& frame) const {
    const int64_t blocks = ceil_div(rows_, block_rows_);
    frame.pool.run(batch_ * blocks * panels_, shared_, [&](int64_t task, float* scratch) {
      run_task(frame, task / panels_ / blocks, task / panels_ % blocks * block_rows_,
               task % panels_ * ops_.width, scratch);
    });
  }

 private:
  void run_task(const Frame& frame, int64_t matrix, int64_t row, int64_t column,
                float* scratch) const {
    const float* a =
        frame.at(a_) + matrix * rows_ * depth_ + (spec_.transpose_a ? row : row * depth_);
    const float* b =
        frame.at(b_) + matrix * depth_ * columns_ + (spec_.transpose_b ? column * depth_ : column);
    const int64_t b_step = spec_.transpose_b ? depth_ : columns_;
    const int64_t offset = (matrix * rows_ + row) * columns_ + column;
    const float* const addend =
        epilogue_.addend >= 0 ? frame.at(epilogue_.addend) + offset : nullptr;
    Segment segment{};
    Panel panel{.a = a,
                .a_rows = a_rows_.data(),
                .a_step = spec_.transpose_a ? rows_ : 1,
                .b_step = packs_ || is_prepared_ ? ops_.packed_step(columns_) : b_step,
                .segments = {&segment, 1},
                .c = frame.at(epilogue_.output) + offset,
                .c_rows = c_rows_.data(),
                .rows = std::min(block_rows_, rows_ - row),
                .columns = std::min(ops_.width, columns_ - column),
                .ahead = frame.ahead};
    for (int64_t k = 0; k < depth_; k += block_depth_) {
      segment = {k * panel.a_step, 0, std::min(block_depth_, depth_ - k)};
      panel.b = b + (spec_.transpose_b ? k : k * b_step);
      if (is_prepared_) {
        panel.b = frame.prepared + (column / ops_.width * depth_ + k) * panel.b_step;
      } else if (packs_) {
        ops_.pack(panel.b, b_step, spec_.transpose_b, segment.depth, panel.columns, scratch,
                  panel.b_step);
        panel.b = scratch;
      }
      panel.bias = k == 0 && epilogue_.bias >= 0 ? frame.at(epilogue_.bias) + column : nullptr;
      panel.addend = k == 0 ? addend : panel.c;
      panel.relu = epilogue_.relu && k + segment.depth == depth_;
      ops_.multiply(panel);
    }
  }

  const PanelOps& ops_ = panel_ops();
  MatMulSpec spec_;
  ValueId a_;
  ValueId b_;
  Epilogue epilogue_;
  int64_t batch_, rows_, columns_, depth_, panels_, block_rows_, block_depth_;
  bool shared_, packs_, is_prepared_;
  std::vector<int64_t> a_rows_;
  std::vector<int64_t> c_rows_;
};

}  // namespace

Kernel plan_matmul(const Graph& graph, const Node& node, const Epilogue& epilogue,
                   const Planning& planning) {
  Kernel kernel = kernel_for(node, epilogue);
  MatMulKernel product(graph, node, epilogue, planning);
  kernel.thread_scratch = product.thread_scratch();
  kernel.rounds = product.rounds();
  run_with_weights(kernel, node.inputs[1], std::move(product));
  return kernel;
}

}  // namespace lockstep::cpu
