#include <utility>

#include "backend/cpu/kernels/fused_program.h"
#include "backend/cpu/simd/panel.h"

// A weight's gradient and its update as one kernel. A few rows of the gradient are made and used at
// a time, and while they are made, the same rows of the weight and of its slots are fetched.
namespace lockstep::cpu {
namespace {

/// What both ways to make the gradient share.
struct ProductUpdate {
  ProductUpdate(const Graph& graph, const Node& product, FusedProgram program,
                const Planning& planning)
      : update(std::move(program)),
        x(product.inputs[0]),
        dy(product.inputs[1]),
        gradient(product.output()),
        depth(graph.shape(x)[0]),
        rows(graph.shape(gradient)[0]),
        columns(graph.shape(gradient)[1]) {
    const auto is_owned = [&](const FusedProgram::Stream& stream) {
      return planning.is_owned_by_rows(graph, stream.value);
    };
    if ((are_few(planning.threads) && rows * columns <= kLargestOwned) ||
        std::ranges::any_of(update.streams, is_owned))
      owners = planning.threads;
  }

  /// Packs dy in pieces of columns, and then runs the blocks of rows.
  template <class Way>
  void run(const Way& way, const Frame& frame) const {
    constexpr int64_t kPiece = 64;
    const int64_t pieces = ceil_div(columns, kPiece);
    const auto pack = [&](int64_t piece, float* packed) {
      way.pack(frame, piece * kPiece, std::min(kPiece, columns - piece * kPiece), packed);
    };
    if (!packs_apart()) {
      frame.pool.run(pieces, depth * columns > 2 * kElementsPerTask,
                     [&](int64_t piece, float* /*scratch*/) { pack(piece, frame.scratch); });
    }
    // Taking over a block from its owner would cost more than waiting for it.
    const int64_t height = way.block_rows();
    const auto start = [&](int64_t task) {
      return owners > 0 ? part_start(rows, task, owners) : std::min(task * height, rows);
    };
    frame.pool.run(owners > 0 ? owners : ceil_div(rows, height), [&](int64_t task, float* scratch) {
      float* packed = frame.scratch;
      if (packs_apart()) {
        packed = std::exchange(scratch, scratch + round_up(way.packed_size(), kWidestVector));
        for (int64_t piece = 0; piece < pieces; ++piece) pack(piece, packed);
      }
      for (int64_t row = start(task), end = start(task + 1); row < end; row += height)
        way.run_block(frame, packed, row, std::min(height, end - row), scratch);
    });
  }

  bool packs_apart() const { return are_few(owners); }

  void update_rows(const Frame& frame, int64_t first, int64_t count, float* made,
                   float* scratch) const {
    update.run_on(frame, first * columns, (first + count) * columns, {gradient, made}, scratch);
  }

  int64_t room_for(int64_t count) const {
    return round_up(count * columns, kWidestVector) + kWidestVector;
  }

  FusedProgram update;
  ValueId x, dy, gradient;
  int64_t depth, rows, columns;
  /// How many threads own the rows, or 0 if any may take a block.
  int64_t owners = 0;
};

class DenseUpdate : ProductUpdate {
 public:
  explicit DenseUpdate(const ProductUpdate& both) : ProductUpdate(both) {
    constexpr int64_t kBlockElements = 8 << 10;
    constexpr int64_t kHalf = kPanelRowMultiple / 2;
    block_rows_ = std::max(kBlockElements / columns / kHalf, int64_t{1}) * kHalf;
    x_rows_ = evenly_spaced(block_rows_, 1);
    gradient_rows_ = evenly_spaced(block_rows_, columns);
    for (const FusedProgram::Stream& stream : update.streams) {
      if (stream.row_step > 0 && stream.value != gradient && stream.is_read &&
          count_of(fetched_) < Lookahead::kMostRanges)
        fetched_.push_back(stream.value);
    }
    fetch_step_ = fetch_step(count_of(fetched_) * columns, ops_.rounds(columns * depth, columns));
  }

  int64_t packed_size() const { return round_up(columns, ops_.width) * depth; }
  int64_t thread_scratch() const { return room_for(block_rows_); }
  int64_t block_rows() const { return block_rows_; }

  void operator()(const Frame& frame) const { run(*this, frame); }

  void pack(const Frame& frame, int64_t first, int64_t count, float* packed) const {
    ops_.pack_panels(frame.at(dy) + first, columns, false, depth, count, packed + first * depth,
                     step_);
  }

  void run_block(const Frame& frame, const float* packed, int64_t row, int64_t count,
                 float* scratch) const {
    Lookahead ahead(fetch_step_);
    for (const ValueId value : fetched_)
      ahead.add(frame.at(value) + row * columns, count * columns);
    const Segment segment{0, 0, depth};
    Panel panel{.a = frame.at(x) + row,
                .a_rows = x_rows_.data(),
                .a_step = rows,
                .b = packed,
                .b_step = step_,
                .segments = {&segment, 1},
                .c_rows = gradient_rows_.data(),
                .rows = count,
                .ahead = &ahead};
    for (int64_t column = 0; column < columns; column += ops_.width, panel.b += depth * step_) {
      panel.c = scratch + column;
      panel.columns = std::min(ops_.width, columns - column);
      ops_.multiply(panel);
    }
    update_rows(frame, row, count, scratch, scratch + thread_scratch());
  }

 private:
  const PanelOps& ops_ = panel_ops();
  int64_t step_ = ops_.packed_step(columns);
  int64_t block_rows_, fetch_step_;
  std::vector<int64_t> x_rows_;
  std::vector<int64_t> gradient_rows_;
  std::vector<ValueId> fetched_;
};

/// Makes the gradient's transpose, so that it can skip the zeros of dy.
class SparseUpdate : ProductUpdate {
 public:
  explicit SparseUpdate(const ProductUpdate& both) : ProductUpdate(both) {}

  bool suits(const Frame& frame) const { return looks_sparse(frame.at(dy), depth * columns); }
  int64_t packed_size() const { return columns * step_; }
  int64_t thread_scratch() const {
    return room_for(ops_.width) + std::max(kSparseDepth * ops_.width, room_for(kStrip));
  }
  int64_t block_rows() const { return ops_.width; }

  void operator()(const Frame& frame) const { run(*this, frame); }

  void pack(const Frame& frame, int64_t first, int64_t count, float* packed) const {
    ops_.pack(frame.at(dy) + first, columns, true, count, depth, packed + first * step_, step_);
  }

  void run_block(const Frame& frame, const float* packed, int64_t row, int64_t count,
                 float* scratch) const {
    float* const spare = scratch + room_for(ops_.width);
    Segment segment{};
    Panel panel{.a = packed,
                .a_rows = dy_rows_.data(),
                .b = spare,
                .segments = {&segment, 1},
                .c = scratch,
                .c_rows = gradient_rows_.data(),
                .rows = columns,
                .columns = count};
    for (int64_t k = 0; k < depth; k += kSparseDepth, panel.addend = panel.c) {
      segment = {k, 0, std::min(kSparseDepth, depth - k)};
      ops_.pack(frame.at(x) + k * rows + row, rows, false, segment.depth, count, spare, ops_.width);
      ops_.multiply(panel);
    }
    for (int64_t first = 0; first < count; first += kStrip) {
      const int64_t height = std::min(kStrip, count - first);
      ops_.pack(scratch + first, ops_.width, true, height, columns, spare, columns);
      update_rows(frame, row + first, height, spare, scratch + thread_scratch());
    }
  }

 private:
  /// The rows that are turned back at a time.
  static constexpr int64_t kStrip = 16;

  const PanelOps& ops_ = sparse_panel_ops();
  int64_t step_ = round_up(depth, ops_.lanes);
  std::vector<int64_t> dy_rows_ = evenly_spaced(columns, step_);
  std::vector<int64_t> gradient_rows_ = evenly_spaced(columns, ops_.width);
};

}  // namespace

// The product now waits for the update, so its operands live longer: they must be the smaller part.
bool suits_product_update(const Graph& graph, const Node& product, const Fusion& fusion) {
  constexpr int64_t kMostPacked = 128 << 10;
  if (product.op != Op::MatMul || !product.get<MatMulSpec>().transpose_a ||
      product.get<MatMulSpec>().transpose_b)
    return false;
  const int64_t size = graph.elements(product.output());
  const int64_t packed = graph.elements(product.inputs[1]);
  const auto is_elementwise = [&](const FusedNode& node) {
    return node.output == Extent::Whole && graph.nodes()[node.index].op != Op::ScatterAdd;
  };
  return graph.shape(product.output()).rank() == 2 && size >= 4 * kElementsPerTask &&
         packed <= kMostPacked && graph.elements(product.inputs[0]) + packed <= size &&
         fusion.size == size && fusion.columns == 0 &&
         std::ranges::all_of(fusion.nodes, is_elementwise);
}

Kernel plan_product_update(const Graph& graph, const Unit& unit, const std::vector<bool>& stored,
                           const Planning& planning) {
  const Node& product = graph.nodes()[unit.node];
  auto [kernel, program] = compile_fusion(graph, unit.fusion, stored, /*is_alone=*/true);
  kernel.name = "matmul and update";
  std::erase(kernel.reads, product.output());
  std::erase_if(kernel.may_overwrite, [&](const std::pair<ValueId, ValueId>& pair) {
    return contains(std::array{product.output(), storage_of(graph, product.inputs[0]),
                               storage_of(graph, product.inputs[1])},
                    pair.second);
  });
  append(kernel.reads, product.inputs);
  if (planning.threads > 1) program.claim_results_ahead();
  const ProductUpdate both(graph, product, std::move(program), planning);
  DenseUpdate dense(both);
  SparseUpdate sparse(both);
  const bool may_be_sparse =
      both.depth >= kSparseDepth / 2 && both.rows >= planning.threads * sparse_panel_ops().width;
  kernel.thread_scratch +=
      std::max(dense.thread_scratch(), may_be_sparse ? sparse.thread_scratch() : 0);
  (both.packs_apart() ? kernel.thread_scratch : kernel.shared_scratch) +=
      round_up(std::max(dense.packed_size(), sparse.packed_size()), kWidestVector);
  kernel.run = [dense = std::move(dense), sparse = std::move(sparse),
                may_be_sparse](const Frame& frame) {
    if (may_be_sparse && sparse.suits(frame)) return sparse(frame);
    dense(frame);
  };
  return std::move(kernel);
}

}  // namespace lockstep::cpu
