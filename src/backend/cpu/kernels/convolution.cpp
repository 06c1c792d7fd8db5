#include <map>

#include "backend/cpu/kernels/matmul_operands.h"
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
      : ops_(panel_ops_for(graph, node, node.inputs[1])),
        gradient_(node.op == Op::ConvInputGrad),
        images_(node.inputs[0]),
        weights_(node.inputs[1]),
        epilogue_(epilogue),
        source_(graph.shape(images_)),
        target_(graph.shape(node.output())) {
    const auto& window = node.get<Window>();
    taps_ = window.height.size * window.width.size;
    source_[3] = ops_.words(source_[3]);
    depth_ = source_[3] / window.groups;
    columns_ = target_[3] / window.groups;
    panels_in_group_ = ceil_div(columns_, ops_.width);
    panels_ = window.groups * panels_in_group_;
    packed_step_ = ops_.packed_step(columns_);
    kernel_shape_ = graph.shape(weights_);
    shared_ = target_.elements() * taps_ * depth_ >= kProductsWorthSharing;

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
    const int64_t columns = ceil_div(round_up(columns_, ops_.lanes), panels_in_group_);
    Loop loop;
    for (int64_t task = 0; task < groups() * parts_; ++task) {
      double time = memory_time(panel_size());
      for (const Region& region : regions_) {
        const int64_t rows = band_of(region, task / parts_ * group_, task % parts_).second;
        int64_t depth = 0;
        for (const Segment& segment : region.segments) depth += segment.depth;
        if (rows > 0)
          time += product_time(std::max(rows, kLeastRows) * depth * columns) +
                  memory_time(rows * (depth_ + columns));
      }
      for (int64_t panel = 0; panel < panels_; ++panel) loop.add_task(time);
    }
    kernel.loops = {loop.shared_if(shared_)};
    if (ops_.depth_in_word > 1) kernel.configuration = "bfloat16";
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
  int64_t packing_tasks() const { return panels_ * taps_ * ceil_div(depth_, kPackedRowsPerTask); }
  bool is_packing_shared() const { return prepared_size() > 2 * kElementsPerTask; }
  int64_t panel_size() const { return taps_ * depth_ * packed_step_; }

  /// The columns of a panel, which lie within one group of channels.
  struct Columns {
    int64_t channel_group, first, count;
  };
  Columns columns_of(int64_t panel) const {
    const int64_t first = panel % panels_in_group_ * ops_.width;
    return {panel / panels_in_group_, first, std::min(ops_.width, columns_ - first)};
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
                           (row * kernel_width + column) * depth_ * packed_step_, depth_};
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

  /// Of one tap, from the word `k` on.
  void pack_rows(const Frame& frame, int64_t panel, int64_t place, int64_t k) const {
    const auto [channel_group, first, count] = columns_of(panel);
    const int64_t tap = gradient_ ? taps_ - 1 - place : place;
    const int64_t channel = gradient_ ? first : k * ops_.depth_in_word;
    const int64_t filter = gradient_ ? (channel_group * depth_ + k) * ops_.depth_in_word
                                     : channel_group * columns_ + first;
    const int64_t filters = kernel_shape_[3];
    ops_.pack(
        ops_.element(frame.at(weights_), (tap * kernel_shape_[2] + channel) * filters + filter),
        filters, gradient_, std::min(kPackedRowsPerTask, depth_ - k) * ops_.depth_in_word, count,
        frame.prepared + panel * panel_size() + (place * depth_ + k) * packed_step_, packed_step_);
  }

  void run_task(const Frame& frame, int64_t image, int64_t part, int64_t panel_index) const {
    const Columns columns = columns_of(panel_index);
    const int64_t column = columns.channel_group * columns_ + columns.first;
    const int64_t offset = image * target_[1] * target_[2] * target_[3] + column;
    Panel panel{.a = frame.at(images_) + image * source_[1] * source_[2] * source_[3] +
                     columns.channel_group * depth_,
                .b = frame.prepared + panel_index * panel_size(),
                .b_step = packed_step_,
                .columns = columns.count,
                .relu = epilogue_.relu,
                .ahead = frame.ahead};
    const auto aim = [&]<class T>(T*& c, const T*& addend, const T*& bias) {
      c = frame.at<T>(epilogue_.output) + offset;
      if (epilogue_.addend >= 0) addend = frame.at<T>(epilogue_.addend) + offset;
      if (epilogue_.bias >= 0) bias = frame.at<T>(epilogue_.bias) + column;
    };
    RoundedResult rounded;
    if (ops_.depth_in_word > 1) {
      aim(rounded.c, rounded.addend, rounded.bias);
      panel.rounded = &rounded;
    } else {
      aim(panel.c, panel.addend, panel.bias);
    }
    for (const Region& region : regions_) {
      const auto [first, rows] = band_of(region, image, part);
      panel.a_rows = region.source_rows.data() + first;
      panel.c_rows = rounded.rows = region.target_rows.data() + first;
      panel.rows = rows;
      panel.segments = region.segments;
      ops_.multiply(panel);
    }
  }

  const PanelOps& ops_;
  bool gradient_;
  ValueId images_;
  ValueId weights_;
  Epilogue epilogue_;
  /// Its channels count words.
  Shape source_;
  Shape target_;
  Shape kernel_shape_;
  /// Of one group of channels.
  int64_t depth_, columns_, panels_in_group_;
  int64_t taps_, panels_, packed_step_, group_, parts_;
  bool shared_;
  std::vector<Region> regions_;
};

}  // namespace

Kernel plan_convolution(const Graph& graph, const Node& node, const Epilogue& epilogue,
                        int threads) {
  Kernel kernel = kernel_for(node, epilogue);
  const PanelOps& ops = panel_ops_for(graph, node, node.inputs[1]);
  const int64_t columns = graph.shape(node.output()).back() / node.get<Window>().groups;
  if (columns > ops.lanes)
    kernel.rounds =
        ops.rounds(ops.words(static_cast<int64_t>(count_flops(graph, node) / 2)), columns);
  run_with_weights(kernel, node.inputs[1], ConvolutionKernel(graph, node, epilogue, threads));
  return kernel;
}

}  // namespace lockstep::cpu
