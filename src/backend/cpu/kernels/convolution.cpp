#include <map>

#include "backend/cpu/kernel.h"
#include "backend/cpu/simd/panel.h"
#include "graph/cost.h"

// A convolution and its input gradient both compute each target pixel from a few source pixels.
// Pixels that use the same taps form a region, which is one matrix product. So padding is neither
// stored nor multiplied, and strides and dilations need no code of their own.
namespace lockstep::cpu {
namespace {

/// Pairs of (place in the packed kernel, distance from the first source).
using Taps = std::vector<std::pair<int64_t, int64_t>>;
/// Pairs of (target, first source).
using Positions = std::vector<std::pair<int64_t, int64_t>>;

/// For the gradient the kernel is packed in reverse, so that sources and taps rise together.
std::map<Taps, Positions> group_by_taps(const WindowAxis& axis, bool gradient) {
  std::map<Taps, Positions> groups;
  for (int64_t target = 0; target < (gradient ? axis.input : axis.output); ++target) {
    Taps taps;
    for (int64_t place = 0; place < axis.size; ++place) {
      if (gradient) {
        const int64_t reach = target - axis.source(0, axis.size - 1 - place);
        if (reach >= 0 && reach % axis.stride == 0 && reach / axis.stride < axis.output)
          taps.emplace_back(place, reach / axis.stride);
      } else if (axis.inside(axis.source(target, place))) {
        taps.emplace_back(place, axis.source(target, place));
      }
    }
    const int64_t first = taps.empty() ? 0 : taps.front().second;
    for (auto& tap : taps) tap.second -= first;
    groups[taps].emplace_back(target, first);
  }
  return groups;
}

class ConvolutionKernel {
 public:
  ConvolutionKernel(const Graph& graph, const Node& node, const Epilogue& epilogue, int threads)
      : gradient_(node.op == Op::ConvInputGrad),
        images_(node.inputs[0]),
        weights_(node.inputs[1]),
        epilogue_(epilogue),
        source_(graph.shape(images_)),
        target_(graph.shape(node.output())) {
    const auto& window = node.get<Window>();
    taps_ = window.height.size * window.width.size;
    panels_ = ceil_div(target_[3], ops_.width);
    packed_step_ = ops_.packed_step(target_[3]);
    shared_ = target_.elements() * taps_ * source_[3] >= kProductsWorthSharing;

    // Small images go together, so that regions at their edges still fill register tiles.
    constexpr int64_t kPixelsPerTask = 256;
    const int64_t images = target_[0];
    const int64_t least_groups = shared_ ? parts_to_fill(threads, panels_, images) : 1;
    group_ =
        std::min(ceil_div(kPixelsPerTask, target_[1] * target_[2]), ceil_div(images, least_groups));
    // A large image is cut into bands of rows.
    const int64_t most_parts = ceil_div(group_ * target_[1] * target_[2], kPanelRowMultiple);
    parts_ = shared_ ? parts_to_fill(threads, groups() * panels_, most_parts) : 1;
    const auto across = group_by_taps(window.width, gradient_);
    for (const auto& [row_taps, rows] : group_by_taps(window.height, gradient_)) {
      for (const auto& [column_taps, columns] : across) {
        regions_.push_back(make_region(rows, columns));
        regions_.back().segments = make_segments(row_taps, column_taps, window.width.size);
      }
    }
  }

  int64_t prepared_size() const { return panels_ * panel_size(); }

  void describe(Kernel& kernel) const {
    // A tile of fewer rows has too few sums to hide their latency.
    constexpr int64_t kLeastRows = 3;
    const int64_t columns = ceil_div(round_up(target_[3], ops_.lanes), panels_);
    Loop loop;
    for (int64_t task = 0; task < groups() * parts_; ++task) {
      double time = memory_time(panel_size());
      for (const Region& region : regions_) {
        const int64_t rows = band_of(region, task / parts_ * group_, task % parts_).second;
        int64_t depth = 0;
        for (const Segment& segment : region.segments) depth += segment.depth;
        if (rows > 0)
          time += product_time(std::max(rows, kLeastRows) * depth * columns) +
                  memory_time(rows * (source_[3] + columns));
      }
      for (int64_t panel = 0; panel < panels_; ++panel) loop.add_task(time);
    }
    kernel.loops = {loop.shared_if(shared_)};
    kernel.preparing =
        Loop::over(prepared_size(), packing_tasks(), memory_time(2)).shared_if(is_packing_shared());
  }

  void prepare(const Frame& frame) const {
    frame.pool.run(packing_tasks(), is_packing_shared(), [&](int64_t task, float* /*scratch*/) {
      pack_rows(frame, task % panels_, task / panels_ % taps_,
                task / panels_ / taps_ * kPackedRowsPerTask);
    });
  }

  void operator()(const Frame& frame) const {
    frame.pool.run(groups() * parts_ * panels_, shared_, [&](int64_t task, float* /*scratch*/) {
      run_task(frame, task / panels_ / parts_ * group_, task / panels_ % parts_, task % panels_);
    });
  }

 private:
  struct Region {
    /// Image after image, for a whole group.
    std::vector<int64_t> source_rows;
    std::vector<int64_t> target_rows;
    std::vector<Segment> segments;
  };

  int64_t groups() const { return ceil_div(target_[0], group_); }
  int64_t packing_tasks() const {
    return panels_ * taps_ * ceil_div(source_[3], kPackedRowsPerTask);
  }
  bool is_packing_shared() const { return prepared_size() > 2 * kElementsPerTask; }
  int64_t panel_size() const { return taps_ * source_[3] * packed_step_; }
  int64_t columns_of(int64_t panel) const {
    return std::min(ops_.width, target_[3] - panel * ops_.width);
  }

  /// The first row and the number of rows of a part of a region, in the group from `image` on.
  std::pair<int64_t, int64_t> band_of(const Region& region, int64_t image, int64_t part) const {
    const int64_t rows =
        std::ssize(region.source_rows) / group_ * std::min(group_, target_[0] - image);
    const int64_t first = part_start(rows, part, parts_);
    return {first, part_start(rows, part + 1, parts_) - first};
  }

  Region make_region(const Positions& rows, const Positions& columns) const {
    Region region;
    for (int64_t image = 0; image < group_; ++image) {
      for (const auto& [row, source_row] : rows) {
        for (const auto& [column, source_column] : columns) {
          region.source_rows.push_back(
              ((image * source_[1] + source_row) * source_[2] + source_column) * source_[3]);
          region.target_rows.push_back(((image * target_[1] + row) * target_[2] + column) *
                                       target_[3]);
        }
      }
    }
    return region;
  }

  std::vector<Segment> make_segments(const Taps& row_taps, const Taps& column_taps,
                                     int64_t kernel_width) const {
    std::vector<Segment> segments;
    for (const auto& [row, down] : row_taps) {
      for (const auto& [column, right] : column_taps) {
        const Segment next{(down * source_[2] + right) * source_[3],
                           (row * kernel_width + column) * source_[3] * packed_step_, source_[3]};
        Segment* const last = segments.empty() ? nullptr : &segments.back();
        if (last != nullptr && last->a + last->depth == next.a &&
            last->b + last->depth * packed_step_ == next.b) {
          last->depth += next.depth;
        } else {
          segments.push_back(next);
        }
      }
    }
    return segments;
  }

  /// Of one tap, from the channel `k` on.
  void pack_rows(const Frame& frame, int64_t panel, int64_t place, int64_t k) const {
    const int64_t depth = source_[3];
    const int64_t first = panel * ops_.width;
    const float* tap =
        frame.at(weights_) + (gradient_ ? taps_ - 1 - place : place) * depth * target_[3];
    ops_.pack(tap + (gradient_ ? first * depth + k : k * target_[3] + first),
              gradient_ ? depth : target_[3], gradient_, std::min(kPackedRowsPerTask, depth - k),
              columns_of(panel),
              frame.prepared + panel * panel_size() + (place * depth + k) * packed_step_,
              packed_step_);
  }

  void run_task(const Frame& frame, int64_t image, int64_t part, int64_t panel_index) const {
    const int64_t column = panel_index * ops_.width;
    const int64_t offset = image * target_[1] * target_[2] * target_[3] + column;
    Panel panel{.a = frame.at(images_) + image * source_[1] * source_[2] * source_[3],
                .b = frame.prepared + panel_index * panel_size(),
                .b_step = packed_step_,
                .c = frame.at(epilogue_.output) + offset,
                .columns = columns_of(panel_index),
                .addend = epilogue_.addend >= 0 ? frame.at(epilogue_.addend) + offset : nullptr,
                .bias = epilogue_.bias >= 0 ? frame.at(epilogue_.bias) + column : nullptr,
                .relu = epilogue_.relu,
                .ahead = frame.ahead};
    for (const Region& region : regions_) {
      const auto [first, rows] = band_of(region, image, part);
      panel.a_rows = region.source_rows.data() + first;
      panel.c_rows = region.target_rows.data() + first;
      panel.rows = rows;
      panel.segments = region.segments;
      ops_.multiply(panel);
    }
  }

  const PanelOps& ops_ = panel_ops();
  bool gradient_;
  ValueId images_;
  ValueId weights_;
  Epilogue epilogue_;
  Shape source_;
  Shape target_;
  int64_t taps_, panels_, packed_step_, group_, parts_;
  bool shared_;
  std::vector<Region> regions_;
};

}  // namespace

Kernel plan_convolution(const Graph& graph, const Node& node, const Epilogue& epilogue,
                        int threads) {
  Kernel kernel = kernel_for(node, epilogue);
  const int64_t columns = graph.shape(node.output()).back();
  if (columns > panel_ops().lanes)
    kernel.rounds = panel_ops().rounds(static_cast<int64_t>(count_flops(graph, node) / 2), columns);
  run_with_weights(kernel, node.inputs[1], ConvolutionKernel(graph, node, epilogue, threads));
  return kernel;
}

}  // namespace lockstep::cpu
