#include "backend/cpu/kernel.h"
#include "backend/cpu/simd/layer_ops.h"

namespace lockstep::cpu {

// A task makes a band of rows of one image.
Kernel plan_pooling(const Graph& graph, const Node& node, const Planning& planning) {
  const auto window = node.get<Window>();
  const Shape& shape = graph.shape(node.inputs[0]);
  const int64_t images = shape[0];
  const int64_t channels = shape[3];
  const int64_t large = shape.elements() / images;
  const int64_t height = window.height.output;
  const int64_t small = height * window.width.output * channels;
  const bool is_shared = images * large > 2 * kElementsPerTask;
  const int64_t bands = is_shared ? parts_to_fill(planning.threads, images, height) : 1;

  Kernel kernel = kernel_for(node);
  // Windows that overlap a band's edge count for both sides.
  const double row_time = (node.op == Op::MaxPool ? 1 : 2) *
                          (memory_time(large + small) +
                           arithmetic_time(2 * small * window.height.size * window.width.size)) /
                          static_cast<double>(height);
  const bool repeats_rows =
      node.op != Op::MaxPool && bands > 1 && window.height.size > window.height.stride;
  kernel.loops = {Loop::over(images * height, images * bands, row_time, repeats_rows ? row_time : 0)
                      .shared_if(is_shared)};
  kernel.run = [=, &ops = layer_ops()](const Frame& frame) {
    frame.pool.run(images * bands, is_shared, [&](int64_t task, float* /*scratch*/) {
      const int64_t image = task / bands;
      const Band band{part_start(height, task % bands, bands),
                      part_start(height, task % bands + 1, bands)};
      const float* x = frame.at(node.inputs[0]) + image * large;
      if (node.op == Op::MaxPool)
        return ops.max_pool(window, channels, band, x, frame.at(node.output()) + image * small);
      ops.max_pool_gradient(window, channels, band, x, frame.at(node.inputs[1]) + image * small,
                            frame.at(node.inputs[2]) + image * small,
                            frame.at(node.output()) + image * large);
    });
  };
  return kernel;
}

}  // namespace lockstep::cpu
