#include "backend/cpu/kernel.h"
#include "backend/cpu/simd/panel.h"

namespace lockstep::cpu {
namespace {

/// A task is a block of rows by a group of panels or, on one thread, by all groups. It packs its
/// own part of b, unless b is fixed in a loop, which then packs all of it once. A weight that
/// threads own by rows is streamed: each packs its rows straight to memory, and all read that copy.
class MatMulKernel {
 public:
  MatMulKernel(const Graph& graph, const Node& node, const Epilogue& epilogue,
               const Planning& planning, const PanelOps& ops)
      : ops_(ops),
        spec_(node.get<MatMulSpec>()),
        a_(node.inputs[0]),
        b_(node.inputs[1]),
        epilogue_(epilogue),
        owners_(planning.threads) {
    const int threads = planning.threads;
    const Shape& shape = graph.shape(node.output());
    batch_ = shape.axes(0, -2).elements();
    rows_ = shape.dim(-2);
    columns_ = shape.dim(-1);
    depth_ = graph.shape(a_).dim(spec_.transpose_a ? -2 : -1);
    spec_.transpose_b = spec_.transpose_b && depth_ > 1 && columns_ > 1;
    // One column would leave the lanes empty, and it lies in memory as its transpose does.
    if (columns_ == 1 && spec_.transpose_a && epilogue.bias < 0) {
      std::swap(a_, b_);
      std::swap(rows_, columns_);
      spec_ = {};
    }
    panels_ = ceil_div(columns_, ops_.width);
    packed_step_ = ops_.packed_step(columns_);
    shared_ = batch_ * rows_ * round_up(columns_, ops_.lanes) * depth_ >= kProductsWorthSharing;

    // A transposed a is read a cache line for each k, so fewer of them fit. A narrow panel of this
    // depth stays in L1.
    const int64_t most_depth = ops_.is_sparse                         ? kSparseDepth
                               : spec_.transpose_a || ops_.lanes < 16 ? 256
                                                                      : 1024;
    block_depth_ = round_up(ceil_div(depth_, ceil_div(depth_, most_depth)), ops_.steps_in_round);
    constexpr int64_t kMostRows = 12 * kPanelRowMultiple;
    const bool is_split = shared_ && threads > 1;
    is_streamed_ = is_split && !spec_.transpose_a && !spec_.transpose_b &&
                   planning.is_owned_by_rows(graph, b_);
    // With b packed for all, a thread can keep its rows of the batch from layer to layer.
    const bool keeps_rows = is_streamed_ && rows_ >= 2 * kPanelRowMultiple * threads;
    // Each block packs b again, which is much of the work of a sparse product.
    const int64_t wanted_tasks = int64_t{ops_.is_sparse ? 1 : 2} * threads;
    const int64_t wanted_blocks = keeps_rows ? threads
                                  : is_split ? ceil_div(wanted_tasks, batch_ * panels_)
                                             : 1;
    const int64_t blocks = std::max(wanted_blocks, ceil_div(rows_, kMostRows));
    // The panels of a group share a block of a while it is in L2.
    const int64_t most_panels = std::min(128 / ops_.width, (32 << 10) / block_depth_ / ops_.width);
    const int64_t spare_panels = is_split ? batch_ * blocks * panels_ / (4 * threads) : panels_;
    const int64_t widest =
        is_streamed_ ? 1 : std::max<int64_t>(std::min(most_panels, spare_panels), 1);
    group_ = ceil_div(panels_, ceil_div(panels_, widest));
    block_rows_ =
        std::min(rows_, round_up(ceil_div(rows_, blocks), keeps_rows ? 2 : kPanelRowMultiple));
    blocks_ = ceil_div(rows_, block_rows_);
    packs_ =
        ops_.is_sparse || spec_.transpose_b || (panels_ > 1 && block_rows_ > kPanelRowMultiple / 2);
    is_prepared_ = is_streamed_ || ((spec_.transpose_b || panels_ > 1) && batch_ == 1 &&
                                    planning.is_fixed(graph, b_));
    if (is_prepared_) packs_ = false;
    column_starts_ =
        is_split ? cut_columns(is_prepared_ ? 1 : threads) : std::vector{int64_t{0}, columns_};
    fetches_a_ =
        is_split && packs_ && !spec_.transpose_a && !ops_.is_sparse && block_depth_ >= depth_;
    is_one_panel_ = batch_ * blocks_ * (std::ssize(column_starts_) - 1) * panels_ == 1 &&
                    block_depth_ >= depth_ && !packs_ && !is_prepared_ && epilogue.addend < 0;

    if (epilogue.addend >= 0 && parameter_of(graph, epilogue.addend) < planning.sums)
      started_sum_ = parameter_of(graph, epilogue.addend);
    // Narrow tiles use too little of each line of a transposed a, so it pays to turn a block that
    // many panels read, or whose lines lie far apart. The groups of a task share the copy.
    turns_a_ = spec_.transpose_a && !is_split && block_depth_ >= depth_ && ops_.lanes < 16 &&
               std::min(rows_, columns_) >= 128 && std::max(rows_, columns_) >= 256;
    a_rows_ = evenly_spaced(block_rows_, turns_a_ ? turned_step() : spec_.transpose_a ? 1 : depth_);
    c_rows_ = evenly_spaced(block_rows_, columns_);
    if (ops_.is_sparse && is_split && !keeps_rows)
      own_rows_ = evenly_spaced(block_rows_, group_ * ops_.width);
  }

  ValueId right_operand() const { return b_; }
  int started_sum() const { return started_sum_; }
  int64_t thread_scratch() const {
    return packed_size() +
           (turns_a_ ? block_rows_ * turned_step() : std::ssize(own_rows_) * group_ * ops_.width);
  }

  int64_t prepared_size() const { return is_prepared_ ? panels_ * depth_ * packed_step_ : 0; }

  /// Whether looking for zeros in a costs little beside the product, and b is packed in any case.
  bool may_be_sparse(const PanelOps& sparse) const {
    return shared_ && (packs_ || is_streamed_) && !spec_.transpose_a && columns_ >= sparse.width &&
           depth_ >= kSparseDepth / 2;
  }
  bool has_sparse_a(const Frame& frame) const {
    return looks_sparse(frame.at(a_), batch_ * rows_ * depth_);
  }

  int64_t rounds() const {
    return columns_ > ops_.lanes ? ops_.rounds(batch_ * rows_ * columns_ * depth_, columns_) : 0;
  }

  void prepare(const Frame& frame) const {
    if (is_streamed_) {
      return frame.pool.run(owners_, [&](int64_t part, float* /*scratch*/) {
        ops_.stream_rows(frame.at(b_), depth_, columns_, part_start(depth_, part, owners_),
                         part_start(depth_, part + 1, owners_), frame.prepared, packed_step_);
      });
    }
    frame.pool.run(panels_, prepared_size() > 2 * kElementsPerTask,
                   [&](int64_t panel, float* /*scratch*/) {
                     ops_.pack_one_of(panel, frame.at(b_), spec_.transpose_b ? depth_ : columns_,
                                      spec_.transpose_b, depth_, columns_, frame.prepared);
                   });
  }

  void operator()(const Frame& frame) const {
    if (is_one_panel_) return run_one_panel(frame);
    const int64_t parts = std::ssize(column_starts_) - 1;
    frame.pool.run(batch_ * blocks_ * parts, shared_, [&](int64_t task, float* scratch) {
      run_task(frame, task / parts / blocks_, task / parts % blocks_ * block_rows_, task % parts,
               scratch);
    });
  }

 private:
  static constexpr int64_t kTileRows = 6;

  int64_t packed_size() const { return packs_ ? group_ * block_depth_ * ops_.width : 0; }
  int64_t turned_step() const { return round_up(depth_, ops_.lanes); }

  /// Whole groups, unless a few tasks of one block would then load the threads unevenly.
  std::vector<int64_t> cut_columns(int64_t threads) const {
    constexpr int64_t kLine = kCacheLine / sizeof(float);
    const int64_t groups = ceil_div(panels_, group_);
    const int64_t lines = ceil_div(columns_, kLine);
    const int64_t parts = round_up(groups, threads);
    const bool evens = threads > 1 && batch_ * blocks_ == 1 && groups <= 4 * threads &&
                       lines >= 2 * parts && ceil_div(lines, parts) * kLine <= group_ * ops_.width;
    std::vector<int64_t> starts = evenly_spaced(evens ? parts : groups, group_ * ops_.width);
    for (int64_t part = 0; evens && part < parts; ++part)
      starts[part] = (lines * part + parts / 2) / parts * kLine;
    starts.push_back(columns_);
    return starts;
  }

  /// A tiny product would spend half its time on what `run_task` has to decide.
  void run_one_panel(const Frame& frame) const {
    const Segment segment{0, 0, depth_};
    ops_.multiply({.a = frame.at(a_),
                   .a_rows = a_rows_.data(),
                   .a_step = spec_.transpose_a ? rows_ : 1,
                   .b = frame.at(b_),
                   .b_step = columns_,
                   .segments = {&segment, 1},
                   .c = frame.at(epilogue_.output),
                   .c_rows = c_rows_.data(),
                   .rows = rows_,
                   .columns = columns_,
                   .bias = epilogue_.bias >= 0 ? frame.at(epilogue_.bias) : nullptr,
                   .relu = epilogue_.relu,
                   .ahead = frame.ahead});
  }

  void run_task(const Frame& frame, int64_t matrix, int64_t row, int64_t part,
                float* scratch) const {
    Panel panel{
        .a = frame.at(a_) + matrix * rows_ * depth_ + (spec_.transpose_a ? row : row * depth_),
        .a_rows = a_rows_.data(),
        .a_step = spec_.transpose_a ? rows_ : 1,
        .b_step = packs_ || is_prepared_ ? packed_step_ : columns_,
        .c_rows = c_rows_.data(),
        .rows = std::min(block_rows_, rows_ - row),
        .ahead = frame.ahead};
    if (turns_a_) {
      float* const turned = scratch + packed_size();
      ops_.pack(panel.a, rows_, true, panel.rows, depth_, turned, turned_step());
      panel.a = turned;
      panel.a_step = 1;
    }
    const int64_t width = group_ * ops_.width;
    for (int64_t first = column_starts_[part], end = column_starts_[part + 1]; first < end;
         first += width)
      run_group(frame, panel, matrix, row, first, std::min(first + width, end), scratch);
  }

  /// `panel` has the rows of a. The columns are those from `first` up to `end`.
  void run_group(const Frame& frame, Panel panel, int64_t matrix, int64_t row, int64_t first,
                 int64_t end, float* scratch) const {
    const float* const b = frame.at(b_) + matrix * depth_ * columns_;
    const int64_t offset = (matrix * rows_ + row) * columns_;
    const bool adds = epilogue_.addend >= 0 && (started_sum_ < 0 || !frame.starts_sums);
    const float* const addend = adds ? frame.at(epilogue_.addend) + offset : nullptr;
    Segment segment{};
    panel.segments = {&segment, 1};
    // Another core may hold these rows of a, so each tile fetches those of the next. Cores that
    // read a changed line at the same time take it from each other, so each starts at another row.
    Lookahead later_rows(fetch_step((kTileRows + 1) * ops_.steps_in_round, 1));
    int64_t first_row = 0;
    if (fetches_a_ && panel.rows > kTileRows) {
      first_row = (panel.rows - 1) / kTileRows * ThreadPool::current_thread() / owners_ * kTileRows;
      const int64_t second = first_row + kTileRows;
      later_rows.add(panel.a + second * depth_, (panel.rows - second) * depth_);
      if (first_row > 0) later_rows.add(panel.a, first_row * depth_);
      panel.ahead = &later_rows;
    }
    for (int64_t k = 0; k < depth_; k += block_depth_) {
      segment = {k * panel.a_step, 0, std::min(block_depth_, depth_ - k)};
      if (packs_) {
        ops_.pack_panels(b + (spec_.transpose_b ? first * depth_ + k : k * columns_ + first),
                         spec_.transpose_b ? depth_ : columns_, spec_.transpose_b, segment.depth,
                         end - first, scratch, packed_step_);
      }
      for (int64_t column = first; column < end; column += ops_.width) {
        panel.b = is_prepared_ ? frame.prepared + column * depth_ + k * packed_step_
                  : packs_     ? scratch + (column - first) * segment.depth
                               : b + k * columns_ + column;
        panel.c = frame.at(epilogue_.output) + offset + column;
        panel.columns = std::min(ops_.width, end - column);
        panel.bias = k == 0 && epilogue_.bias >= 0 ? frame.at(epilogue_.bias) + column : nullptr;
        panel.addend = k > 0 ? panel.c : addend != nullptr ? addend + column : nullptr;
        panel.relu = epilogue_.relu && k + segment.depth == depth_;
        if (!own_rows_.empty()) keep_sums_in(scratch + packed_size() + column - first, k, panel);
        is_streamed_ ? multiply_streamed(frame, panel) : multiply_from(first_row, panel);
      }
    }
  }

  /// The rows before `row` come last.
  void multiply_from(int64_t row, const Panel& panel) const {
    if (row == 0) return ops_.multiply(panel);
    Panel part = panel;
    part.a_rows += row;
    part.c_rows += row;
    part.rows -= row;
    ops_.multiply(part);
    part = panel;
    part.rows = row;
    ops_.multiply(part);
  }

  /// A sparse product passes over its sums many times. In c, the processor would each time fetch
  /// ahead into the columns of another thread, so only the last pass goes there.
  void keep_sums_in(float* own, int64_t k, Panel& panel) const {
    const bool is_last = k + block_depth_ >= depth_;
    if (k > 0) panel.addend = own;
    panel.addend_rows = k > 0 ? own_rows_.data() : c_rows_.data();
    if (!is_last) panel.c = own;
    panel.c_rows = is_last ? c_rows_.data() : own_rows_.data();
  }

  /// Meanwhile, the next block of b comes from memory.
  void multiply_streamed(const Frame& frame, Panel panel) const {
    const int64_t depth = panel.segments[0].depth;
    const int64_t next = panel.b - frame.prepared + depth * packed_step_;
    const int64_t size = std::min(block_depth_ * packed_step_, prepared_size() - next);
    const int64_t rounds = ops_.rounds(panel.rows * ops_.width * depth, ops_.width);
    Lookahead ahead(ops_.is_sparse ? kCacheLine : fetch_step(size, rounds));
    if (size > 0) ahead.add(frame.prepared + next, size);
    panel.ahead = &ahead;
    ops_.multiply(panel);
  }

  const PanelOps& ops_;
  MatMulSpec spec_;
  ValueId a_;
  ValueId b_;
  Epilogue epilogue_;
  int64_t owners_;
  int64_t batch_, rows_, columns_, depth_, panels_, packed_step_, group_, blocks_, block_rows_,
      block_depth_;
  bool shared_, packs_, is_prepared_, is_streamed_, fetches_a_, turns_a_, is_one_panel_;
  int started_sum_ = -1;
  std::vector<int64_t> column_starts_;
  std::vector<int64_t> a_rows_;
  std::vector<int64_t> c_rows_;
  std::vector<int64_t> own_rows_;
};

/// Chooses by a's values, and so alike when it prepares and when it runs.
struct DenseOrSparse {
  int64_t prepared_size() const { return std::max(dense.prepared_size(), sparse.prepared_size()); }
  void prepare(const Frame& frame) const {
    if (chosen(frame).prepared_size() > 0) chosen(frame).prepare(frame);
  }
  void operator()(const Frame& frame) const { chosen(frame)(frame); }
  const MatMulKernel& chosen(const Frame& frame) const {
    return dense.has_sparse_a(frame) ? sparse : dense;
  }

  MatMulKernel dense, sparse;
};

}  // namespace

Kernel plan_matmul(const Graph& graph, const Node& node, const Epilogue& epilogue,
                   const Planning& planning) {
  if (std::optional<Kernel> thin = plan_thin_product(graph, node, epilogue))
    return std::move(*thin);
  Kernel kernel = kernel_for(node, epilogue);
  MatMulKernel product(graph, node, epilogue, planning, panel_ops());
  kernel.thread_scratch = product.thread_scratch();
  kernel.rounds = product.rounds();
  kernel.started_sum = product.started_sum();
  const ValueId weights = product.right_operand();
  if (!product.may_be_sparse(sparse_panel_ops())) {
    run_with_weights(kernel, weights, std::move(product));
    return kernel;
  }
  MatMulKernel sparse(graph, node, epilogue, planning, sparse_panel_ops());
  kernel.thread_scratch = std::max(kernel.thread_scratch, sparse.thread_scratch());
  run_with_weights(kernel, weights, DenseOrSparse{std::move(product), std::move(sparse)});
  return kernel;
}

}  // namespace lockstep::cpu
