#include "backend/cpu/kernel.h"
#include "backend/cpu/simd/vector_ops.h"

namespace lockstep::cpu {

Kernel plan_lookup(const Graph& graph, const Node& node) {
  const bool gathering = node.op == Op::Gather;
  const ValueId table = gathering ? node.inputs[0] : node.output();
  const ValueId rows = gathering ? node.output() : node.inputs[0];
  const ValueId indices = node.inputs[1];
  const int64_t height = graph.shape(table)[0];
  const int64_t width = graph.elements(table) / height;
  const int64_t count = graph.elements(indices);
  const auto row_of = [=](const Frame& frame, int64_t i) {
    return std::clamp<int64_t>(frame.at<int32_t>(indices)[i], 0, height - 1);
  };

  Kernel kernel = kernel_for(node);
  if (gathering) {
    const int64_t tasks = std::clamp<int64_t>(count * width / kElementsPerTask, 1, count);
    kernel.run = [=](const Frame& frame) {
      frame.pool.run(tasks, [&](int64_t task, float* /*scratch*/) {
        for (int64_t i = part_start(count, task, tasks); i < part_start(count, task + 1, tasks);
             ++i) {
          std::memcpy(frame.at(rows) + i * width, frame.at(table) + row_of(frame, i) * width,
                      width * sizeof(float));
        }
      });
    };
    return kernel;
  }
  // Each task owns a range of the table, so sums keep the order of the indices.
  const int64_t tasks =
      std::clamp<int64_t>(height * width / kElementsPerTask, 1, std::min<int64_t>(height, 16));
  kernel.run = [=, add_into = vector_ops().add_into](const Frame& frame) {
    frame.pool.run(tasks, [&](int64_t task, float* /*scratch*/) {
      const int64_t first = part_start(height, task, tasks);
      const int64_t end = part_start(height, task + 1, tasks);
      std::fill(frame.at(table) + first * width, frame.at(table) + end * width, 0.0F);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t row = row_of(frame, i);
        if (row >= first && row < end)
          add_into(frame.at(table) + row * width, frame.at(rows) + i * width, width);
      }
    });
  };
  return kernel;
}

}  // namespace lockstep::cpu
