#include "backend/cpu/kernels/fused_program.h"
#include "backend/cpu/simd/panel.h"

// A weight's gradient and its update as one kernel. A few rows of the gradient are made and used at
// a time, and while they are made, the same rows of the weight and of its slots are fetched.
namespace lockstep::cpu {
namespace {

class ProductUpdate {
 public:
  ProductUpdate(const Graph& graph, const Node& product, FusedProgram update)
      : update_(std::move(update)),
        x_(product.inputs[0]),
        dy_(product.inputs[1]),
        gradient_(product.output()),
        depth_(graph.shape(x_)[0]),
        rows_(graph.shape(gradient_)[0]),
        columns_(graph.shape(gradient_)[1]),
        step_(ops_.packed_step(columns_)) {
    constexpr int64_t kBlockElements = 8 << 10;
    constexpr int64_t kHalf = kPanelRowMultiple / 2;
    block_rows_ = std::max(kBlockElements / columns_ / kHalf, int64_t{1}) * kHalf;
    x_rows_ = evenly_spaced(block_rows_, 1);
    gradient_rows_ = evenly_spaced(block_rows_, columns_);
    for (const FusedProgram::Stream& stream : update_.streams) {
      if (stream.row_step > 0 && stream.value != gradient_ && stream.is_read &&
          count_of(fetched_) < Lookahead::kMostRanges)
        fetched_.push_back(stream.value);
    }
    const int64_t bytes = count_of(fetched_) * columns_ * int64_t{sizeof(float)};
    fetch_step_ =
        std::min(kCacheLine,
                 ceil_div(bytes, std::max<int64_t>(ops_.rounds(columns_ * depth_, columns_), 1)));
  }

  int64_t prepared_size() const { return ceil_div(columns_, ops_.width) * depth_ * step_; }
  int64_t block_size() const {
    return round_up(block_rows_ * columns_, kWidestVector) + kWidestVector;
  }

  void prepare(const Frame& frame) const {
    frame.pool.run(ceil_div(columns_, ops_.width), prepared_size() > 2 * kElementsPerTask,
                   [&](int64_t panel, float* /*scratch*/) {
                     const int64_t column = panel * ops_.width;
                     ops_.pack(frame.at(dy_) + column, columns_, false, depth_,
                               std::min(ops_.width, columns_ - column),
                               frame.prepared + panel * depth_ * step_, step_);
                   });
  }

  void operator()(const Frame& frame) const {
    frame.pool.run(ceil_div(rows_, block_rows_), [&](int64_t block, float* scratch) {
      run_block(frame, block * block_rows_, scratch);
    });
  }

 private:
  void run_block(const Frame& frame, int64_t row, float* scratch) const {
    const int64_t rows = std::min(block_rows_, rows_ - row);
    Lookahead ahead(fetch_step_);
    for (const ValueId value : fetched_)
      ahead.add(frame.at(value) + row * columns_, rows * columns_);
    const Segment segment{0, 0, depth_};
    Panel panel{.a = frame.at(x_) + row,
                .a_rows = x_rows_.data(),
                .a_step = rows_,
                .b = frame.prepared,
                .b_step = step_,
                .segments = {&segment, 1},
                .c_rows = gradient_rows_.data(),
                .rows = rows,
                .ahead = &ahead};
    for (int64_t column = 0; column < columns_; column += ops_.width, panel.b += depth_ * step_) {
      panel.c = scratch + column;
      panel.columns = std::min(ops_.width, columns_ - column);
      ops_.multiply(panel);
    }
    update_.run_on(frame, row * columns_, (row + rows) * columns_, {gradient_, scratch},
                   scratch + block_size());
  }

  const PanelOps& ops_ = panel_ops();
  FusedProgram update_;
  ValueId x_, dy_, gradient_;
  int64_t depth_, rows_, columns_, step_, block_rows_, fetch_step_;
  std::vector<int64_t> x_rows_;
  std::vector<int64_t> gradient_rows_;
  std::vector<ValueId> fetched_;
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

Kernel plan_product_update(const Graph& graph, const Unit& unit, const std::vector<bool>& stored) {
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
  ProductUpdate both(graph, product, std::move(program));
  kernel.thread_scratch += both.block_size();
  run_with_weights(kernel, product.inputs[1], std::move(both));
  return std::move(kernel);
}

}  // namespace lockstep::cpu
