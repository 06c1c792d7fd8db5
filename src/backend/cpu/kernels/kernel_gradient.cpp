#include <map>

#include "backend/cpu/kernel.h"
#include "backend/cpu/simd/panel.h"

// The gradient of a convolution's kernel. Its rows are (tap, input channel), and the sum runs over
// output pixels. Taps that see the same pixels form one product, so padding is never multiplied.
namespace lockstep::cpu {
namespace {

/// The first window in which a tap falls inside the image, and the number of such windows.
using Reach = std::pair<int64_t, int64_t>;

std::map<Reach, std::vector<int64_t>> group_by_reach(const WindowAxis& axis) {
  std::map<Reach, std::vector<int64_t>> groups;
  for (int64_t tap = 0; tap < axis.size; ++tap) {
    Reach reach{0, 0};
    for (int64_t window = 0; window < axis.output; ++window) {
      if (axis.inside(axis.source(window, tap)) && reach.second++ == 0) reach.first = window;
    }
    groups[reach].push_back(tap);
  }
  return groups;
}

class KernelGradientKernel {
 public:
  KernelGradientKernel(const Graph& graph, const Node& node, const Planning& planning)
      : window_(node.get<Window>()),
        x_(node.inputs[0]),
        dy_(node.inputs[1]),
        output_(node.output()),
        input_shape_(graph.shape(x_)),
        output_shape_(graph.shape(dy_)),
        size_(graph.elements(output_)) {
    const int64_t pixels = output_shape_[1] * output_shape_[2];
    group_ = std::min(ceil_div(kPixelsPerPass, pixels), output_shape_[0]);
    // Each chunk of the batch sums into a copy of the gradient, which must stay cheap to add up.
    constexpr int64_t kMostChunks = 16;
    constexpr int64_t kMostCopiedFloats = 1 << 20;
    chunks_ = std::max<int64_t>(1, std::min({groups(), kMostChunks, kMostCopiedFloats / size_,
                                             output_shape_[0] * pixels / (2 * kPixelsPerPass)}));
    if (planning.is_slice) chunks_ = 1;
    shared_ = output_shape_[0] * pixels * size_ >= kProductsWorthSharing;

    const auto across = group_by_reach(window_.width);
    for (const auto& [rows, row_taps] : group_by_reach(window_.height)) {
      for (const auto& [columns, column_taps] : across)
        add_product(rows, row_taps, columns, column_taps);
    }
    parts_ = std::min(std::ssize(blocks_),
                      planning.threads > 1 ? ceil_div(int64_t{4} * planning.threads, chunks_) : 1);
  }

  int64_t shared_scratch() const { return chunks_ > 1 ? chunks_ * size_ : 0; }

  void operator()(const Frame& frame) const {
    float* const sums = chunks_ > 1 ? frame.scratch : frame.at(output_);
    frame.pool.run(chunks_ * parts_, shared_, [&](int64_t task, float* /*scratch*/) {
      const int64_t chunk = task / parts_;
      const int64_t first = part_start(groups(), chunk, chunks_);
      for (int64_t group = first; group < part_start(groups(), chunk + 1, chunks_); ++group) {
        for (int64_t block = task % parts_; block < std::ssize(blocks_); block += parts_) {
          run_block(frame, blocks_[block], group * group_, group > first, sums + chunk * size_);
        }
      }
    });
    if (chunks_ > 1) sum_parts(frame.pool, sums, chunks_, size_, frame.at(output_));
  }

 private:
  /// So many pixels of x and dy stay in cache while every tile of a block passes over them.
  static constexpr int64_t kPixelsPerPass = 256;

  struct Product {
    std::vector<int64_t> x_rows;
    std::vector<int64_t> kernel_rows;
    /// A row of pixels each, image after image, for a whole group.
    std::vector<Segment> segments;
  };
  struct Block {
    int product;
    int64_t first_row, rows, column;
  };

  int64_t groups() const { return ceil_div(output_shape_[0], group_); }

  void add_product(Reach rows, const std::vector<int64_t>& row_taps, Reach columns,
                   const std::vector<int64_t>& column_taps) {
    const int64_t channels = input_shape_[3];
    const int64_t filters = output_shape_[3];
    const bool reached = rows.second > 0 && columns.second > 0;
    Product product;
    for (const int64_t i : row_taps) {
      for (const int64_t j : column_taps) {
        const int64_t pixel = window_.height.source(rows.first, i) * input_shape_[2] +
                              window_.width.source(columns.first, j);
        for (int64_t channel = 0; channel < channels; ++channel) {
          product.x_rows.push_back(reached ? pixel * channels + channel : 0);
          product.kernel_rows.push_back(((i * window_.width.size + j) * channels + channel) *
                                        filters);
        }
      }
    }
    for (int64_t image = 0; reached && image < group_; ++image) {
      for (int64_t row = 0; row < rows.second; ++row) {
        product.segments.push_back(
            {(image * input_shape_[1] + row * window_.height.stride) * input_shape_[2] * channels,
             ((image * output_shape_[1] + rows.first + row) * output_shape_[2] + columns.first) *
                 filters,
             columns.second});
      }
    }
    constexpr int64_t kMostRows = 8 * kPanelRowMultiple;
    const int64_t count = std::ssize(product.x_rows);
    for (int64_t column = 0; column < filters; column += ops_.width) {
      for (int64_t row = 0; row < count; row += kMostRows)
        blocks_.push_back({count_of(products_), row, std::min(kMostRows, count - row), column});
    }
    products_.push_back(std::move(product));
  }

  void run_block(const Frame& frame, const Block& block, int64_t image, bool accumulate,
                 float* sums) const {
    const Product& product = products_[block.product];
    Panel panel{.a = frame.at(x_) + image * input_shape_[1] * input_shape_[2] * input_shape_[3],
                .a_rows = &product.x_rows[block.first_row],
                .a_step = window_.width.stride * input_shape_[3],
                .b = frame.at(dy_) +
                     image * output_shape_[1] * output_shape_[2] * output_shape_[3] + block.column,
                .b_step = output_shape_[3],
                .c_rows = &product.kernel_rows[block.first_row],
                .rows = block.rows,
                .columns = std::min(ops_.width, output_shape_[3] - block.column)};
    panel.c = sums + block.column;
    const int64_t count =
        std::ssize(product.segments) / group_ * std::min(group_, output_shape_[0] - image);
    const int64_t passes =
        std::max<int64_t>(1, std::min(count, count * output_shape_[2] / kPixelsPerPass));
    for (int64_t pass = 0; pass < passes; ++pass) {
      const int64_t first = part_start(count, pass, passes);
      panel.segments =
          std::span(product.segments).subspan(first, part_start(count, pass + 1, passes) - first);
      panel.addend = accumulate || pass > 0 ? panel.c : nullptr;
      ops_.multiply(panel);
    }
  }

  const PanelOps& ops_ = panel_ops();
  Window window_;
  ValueId x_, dy_, output_;
  Shape input_shape_;
  Shape output_shape_;
  int64_t size_, group_, chunks_, parts_;
  bool shared_;
  std::vector<Product> products_;
  std::vector<Block> blocks_;
};

}  // namespace

Kernel plan_kernel_gradient(const Graph& graph, const Node& node, const Planning& planning) {
  Kernel kernel = kernel_for(node);
  KernelGradientKernel gradient(graph, node, planning);
  kernel.shared_scratch = gradient.shared_scratch();
  kernel.run = std::move(gradient);
  return kernel;
}

}  // namespace lockstep::cpu
