#include "backend/cpu/kernel.h"
#include "backend/cpu/simd/layer_ops.h"

namespace lockstep::cpu {

Kernel plan_pooling(const Graph& graph, const Node& node) {
  const auto window = node.get<Window>();
  const Shape& shape = graph.shape(node.inputs[0]);
  const int64_t images = shape[0];
  const int64_t channels = shape[3];
  const int64_t large = shape.elements() / images;
  const int64_t small = window.height.output * window.width.output * channels;

  Kernel kernel = kernel_for(node);
  kernel.run = [=, &ops = layer_ops()](const Frame& frame) {
    frame.pool.run(
        images, images * large > 2 * kElementsPerTask, [&](int64_t image, float* /*scratch*/) {
          const float* x = frame.at(node.inputs[0]) + image * large;
          if (node.op == Op::MaxPool)
            return ops.max_pool(window, channels, x, frame.at(node.output()) + image * small);
          ops.max_pool_gradient(window, channels, x, frame.at(node.inputs[1]) + image * small,
                                frame.at(node.inputs[2]) + image * small,
                                frame.at(node.output()) + image * large);
        });
  };
  return kernel;
}

}  // namespace lockstep::cpu
