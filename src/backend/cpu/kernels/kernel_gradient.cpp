#include <bit>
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
    bands_ = std::clamp<int64_t>(pixels / kPixelsPerPass, 1, output_shape_[1]);
    // Each chunk of the passes sums into a copy of the gradient, which must stay cheap to add up.
    // A large gradient has blocks enough for the threads.
    const int64_t wanted = planning.is_slice ? 8 : 64;
    constexpr int64_t kElementsInBlock = 48 * 64;
    chunks_ = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(
        std::max<int64_t>(1, std::min({passes(), wanted, 2 * wanted * kElementsInBlock / size_,
                                       output_shape_[0] * pixels / (3 * kPixelsPerPass / 2)})))));
    shared_ = output_shape_[0] * pixels * size_ >= kProductsWorthSharing;

    const auto across = group_by_reach(window_.width);
    for (const auto& [rows, row_taps] : group_by_reach(window_.height)) {
      for (const auto& [columns, column_taps] : across)
        add_product(rows, row_taps, columns, column_taps);
    }
    // Lower blocks balance the threads better, but each reads dy again.
    int64_t best_rows = 0;
    double least_time = 0;
    for (int64_t rows = 8 * kPanelRowMultiple; rows >= kPanelRowMultiple / 2; rows = rows * 3 / 4) {
      cut_blocks(rows, planning.threads);
      const double time = loop().time_on(planning.threads);
      if (best_rows == 0 || time < least_time)
        std::tie(best_rows, least_time) = std::pair(rows, time);
    }
    cut_blocks(best_rows, planning.threads);
  }

  void describe(Kernel& kernel) const {
    kernel.loops = {loop()};
    if (chunks_ == 1) return;
    kernel.shared_scratch = chunks_ * size_;
    kernel.loops.push_back(sum_parts_loop(chunks_, size_));
  }

  void operator()(const Frame& frame) const {
    float* const sums = chunks_ > 1 ? frame.scratch : frame.at(output_);
    frame.pool.run(chunks_ * parts_, shared_, [&](int64_t task, float* /*scratch*/) {
      const int64_t chunk = task / parts_;
      const int64_t first = part_start(passes(), chunk, chunks_);
      const int64_t end = part_start(passes(), chunk + 1, chunks_);
      for (int64_t group = first / bands_; group * bands_ < end; ++group) {
        const int64_t start = std::max(first, group * bands_);
        for (int64_t block = task % parts_; block < std::ssize(blocks_); block += parts_) {
          for (int64_t pass = start; pass < std::min(end, (group + 1) * bands_); ++pass)
            run_pass(frame, blocks_[block], pass, pass > first, sums + chunk * size_);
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
    int64_t first_row, rows, column, columns;
    /// The first of the input channels that its filters see.
    int64_t channel;
  };

  int64_t groups() const { return ceil_div(output_shape_[0], group_); }
  /// A pass covers a group of small images, or a band of the rows of a large one.
  int64_t passes() const { return groups() * bands_; }

  void cut_blocks(int64_t most_rows, int threads) {
    blocks_.clear();
    const int64_t filters = output_shape_[3] / window_.groups;
    for (int product = 0; product < count_of(products_); ++product) {
      const int64_t count = std::ssize(products_[product].x_rows);
      for (int64_t column = 0, columns = 0; column < output_shape_[3]; column += columns) {
        columns = std::min(ops_.width, filters - column % filters);
        const int64_t channel = column / filters * input_shape_[3] / window_.groups;
        const int64_t rows =
            round_up(ceil_div(count, ceil_div(count, most_rows)), ops_.tile_rows(columns));
        for (int64_t row = 0; row < count; row += rows)
          blocks_.push_back({product, row, std::min(rows, count - row), column, columns, channel});
      }
    }
    parts_ =
        std::min(std::ssize(blocks_), threads > 1 ? ceil_div(int64_t{8} * threads, chunks_) : 1);
  }

  Loop loop() const {
    std::vector<double> pass_times(parts_);
    for (int64_t i = 0; i < std::ssize(blocks_); ++i) {
      const Block& block = blocks_[i];
      const std::vector<Segment>& segments = products_[block.product].segments;
      const int64_t pixels =
          segments.empty() ? 0 : ceil_div(std::ssize(segments) * segments[0].depth, bands_);
      const int64_t columns = round_up(block.columns, ops_.lanes);
      pass_times[i % parts_] += product_time(pixels * block.rows * columns) +
                                memory_time(pixels * (block.rows + columns) + block.rows * columns);
    }
    // The last group may lack images.
    const double filled =
        static_cast<double>(output_shape_[0]) / static_cast<double>(groups() * group_);
    Loop loop{chunks_ * parts_};
    for (const double time : pass_times) {
      loop.total += time * static_cast<double>(passes()) * filled;
      loop.longest =
          std::max(loop.longest, time * static_cast<double>(ceil_div(passes(), chunks_)) *
                                     (chunks_ == 1 ? filled : 1));
    }
    return loop.shared_if(shared_);
  }

  void add_product(Reach rows, const std::vector<int64_t>& row_taps, Reach columns,
                   const std::vector<int64_t>& column_taps) {
    const int64_t channels = input_shape_[3];
    const int64_t seen = channels / window_.groups;
    const int64_t filters = output_shape_[3];
    const bool reached = rows.second > 0 && columns.second > 0;
    Product product;
    for (const int64_t i : row_taps) {
      for (const int64_t j : column_taps) {
        const int64_t pixel = window_.height.source(rows.first, i) * input_shape_[2] +
                              window_.width.source(columns.first, j);
        for (int64_t channel = 0; channel < seen; ++channel) {
          product.x_rows.push_back(reached ? pixel * channels + channel : 0);
          product.kernel_rows.push_back(((i * window_.width.size + j) * seen + channel) * filters);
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
    products_.push_back(std::move(product));
  }

  void run_pass(const Frame& frame, const Block& block, int64_t pass, bool accumulate,
                float* sums) const {
    const int64_t image = pass / bands_ * group_;
    const Product& product = products_[block.product];
    Panel panel{.a = frame.at(x_) + image * input_shape_[1] * input_shape_[2] * input_shape_[3] +
                     block.channel,
                .a_rows = &product.x_rows[block.first_row],
                .a_step = window_.width.stride * input_shape_[3],
                .b = frame.at(dy_) +
                     image * output_shape_[1] * output_shape_[2] * output_shape_[3] + block.column,
                .b_step = output_shape_[3],
                .c_rows = &product.kernel_rows[block.first_row],
                .rows = block.rows,
                .columns = block.columns};
    panel.c = sums + block.column;
    const int64_t count =
        std::ssize(product.segments) / group_ * std::min(group_, output_shape_[0] - image);
    const int64_t first = part_start(count, pass % bands_, bands_);
    panel.segments = std::span(product.segments)
                         .subspan(first, part_start(count, pass % bands_ + 1, bands_) - first);
    panel.addend = accumulate ? panel.c : nullptr;
    ops_.multiply(panel);
  }

  const PanelOps& ops_ = panel_ops();
  Window window_;
  ValueId x_, dy_, output_;
  Shape input_shape_;
  Shape output_shape_;
  int64_t size_, group_, bands_, chunks_, parts_ = 1;
  bool shared_;
  std::vector<Product> products_;
  std::vector<Block> blocks_;
};

}  // namespace

Kernel plan_kernel_gradient(const Graph& graph, const Node& node, const Planning& planning) {
  Kernel kernel = kernel_for(node);
  KernelGradientKernel gradient(graph, node, planning);
  gradient.describe(kernel);
  kernel.run = std::move(gradient);
  return kernel;
}

}  // namespace lockstep::cpu
