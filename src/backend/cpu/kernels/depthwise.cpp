#include "backend/cpu/simd/depthwise.h"

#include "backend/cpu/kernel.h"

namespace lockstep::cpu {
namespace {

/// The taps of each target position along one axis.
struct AxisTaps {
  AxisTaps(const WindowAxis& axis, bool gradient, int64_t source_step, int64_t weights_step) {
    std::vector<std::vector<DepthwiseTap>> lists(gradient ? axis.input : axis.output);
    for (int64_t window = 0; window < axis.output; ++window) {
      for (int64_t tap = 0; tap < axis.size; ++tap) {
        const int64_t input = axis.source(window, tap);
        if (axis.inside(input))
          lists[gradient ? input : window].push_back(
              {(gradient ? window : input) * source_step, tap * weights_step});
      }
    }
    for (const std::vector<DepthwiseTap>& list : lists) {
      append(taps, list);
      starts.push_back(std::ssize(taps));
    }
  }

  std::span<const DepthwiseTap> of(int64_t position) const {
    return {taps.data() + starts[position], taps.data() + starts[position + 1]};
  }

  std::vector<DepthwiseTap> taps;
  std::vector<int64_t> starts = {0};
};

/// On paper, of a row of so many elements.
double line_time(const Window& window, int64_t elements) {
  return memory_time(2 * elements) +
         arithmetic_time(elements * window.height.size * window.width.size);
}

void plan_depthwise_lines(Kernel& kernel, const Graph& graph, const Node& node) {
  const auto& window = node.get<Window>();
  const bool gradient = node.op == Op::ConvInputGrad;
  const Shape& source = graph.shape(node.inputs[0]);
  const Shape& target = graph.shape(node.output());
  const int64_t channels = target[3];
  const int64_t lines = target[0] * target[1];
  const int64_t tasks = std::clamp<int64_t>(target.elements() / kElementsPerTask, 1, lines);
  kernel.loops = {Loop::over(lines, tasks, line_time(window, target[2] * channels))};
  kernel.run =
      [=, &ops = depthwise_ops(),
       rows = AxisTaps(window.height, gradient, source[2] * channels, window.width.size * channels),
       columns = AxisTaps(window.width, gradient, channels, channels)](const Frame& frame) {
        frame.pool.run(tasks, [&](int64_t task, float* /*scratch*/) {
          for (int64_t line = part_start(lines, task, tasks);
               line < part_start(lines, task + 1, tasks); ++line) {
            ops.convolve_row(
                frame.at(node.inputs[0]) + line / target[1] * source[1] * source[2] * channels,
                frame.at(node.inputs[1]), rows.of(line % target[1]), columns.taps.data(),
                columns.starts, channels, frame.at(node.output()) + line * target[2] * channels);
          }
        });
      };
}

/// Adds what one row of dy gives to the kernel's gradient.
void correlate_line(const DepthwiseOps& ops, const Window& window, int64_t channels,
                    const float* image, int64_t row, const float* dy, float* sums) {
  const auto& [height, width, groups] = window;
  for (int64_t j = 0; j < width.size; ++j) {
    int64_t first = 0;
    int64_t end = width.output;
    while (first < end && !width.inside(width.source(first, j))) ++first;
    while (first < end && !width.inside(width.source(end - 1, j))) --end;
    for (int64_t i = 0; i < height.size && first < end; ++i) {
      if (!height.inside(height.source(row, i))) continue;
      ops.correlate_row(
          image + (height.source(row, i) * width.input + width.source(first, j)) * channels,
          width.stride * channels, dy + first * channels, end - first, channels,
          sums + (i * width.size + j) * channels);
    }
  }
}

}  // namespace

Kernel plan_depthwise_convolution(const Graph& graph, const Node& node, const Planning& planning) {
  Kernel kernel = kernel_for(node);
  kernel.name += " (depthwise)";
  if (node.op != Op::ConvKernelGrad) {
    plan_depthwise_lines(kernel, graph, node);
    return kernel;
  }
  constexpr int64_t kMostChunks = 64;
  const Shape& x = graph.shape(node.inputs[0]);
  const Shape& dy = graph.shape(node.inputs[1]);
  const int64_t lines = dy[0] * dy[1];
  const int64_t size = graph.elements(node.output());
  const int64_t chunks = planning.chunks_of_sum(dy.elements(), std::min(lines, kMostChunks));
  kernel.loops = {Loop::over(lines, chunks, line_time(node.get<Window>(), dy[2] * dy[3])),
                  sum_parts_loop(chunks, size)};
  kernel.shared_scratch = chunks * size;
  kernel.run = [=, &ops = depthwise_ops()](const Frame& frame) {
    frame.pool.run(chunks, [&](int64_t chunk, float* /*scratch*/) {
      float* const sums = frame.scratch + chunk * size;
      std::fill_n(sums, size, 0.0F);
      for (int64_t line = part_start(lines, chunk, chunks);
           line < part_start(lines, chunk + 1, chunks); ++line) {
        correlate_line(ops, node.get<Window>(), x[3],
                       frame.at(node.inputs[0]) + line / dy[1] * x[1] * x[2] * x[3], line % dy[1],
                       frame.at(node.inputs[1]) + line * dy[2] * dy[3], sums);
      }
    });
    sum_parts(frame.pool, frame.scratch, chunks, size, frame.at(node.output()));
  };
  return kernel;
}

}  // namespace lockstep::cpu
