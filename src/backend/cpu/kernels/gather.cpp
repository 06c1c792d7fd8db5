#include "backend/cpu/kernel.h"
#include "backend/cpu/simd/lookahead.h"

namespace lockstep::cpu {

Kernel plan_gather(const Graph& graph, const Node& node) {
  const int64_t height = graph.shape(node.inputs[0])[0];
  const int64_t width = graph.elements(node.inputs[0]) / height;
  const int64_t bytes = byte_size(graph.type(node.inputs[0])) / height;
  const int64_t count = graph.elements(node.inputs[1]);
  const int64_t tasks = std::clamp<int64_t>(count * width / kElementsPerTask, 1, count);
  Kernel kernel = kernel_for(node);
  kernel.loops = {Loop::over(count, tasks, memory_time(2 * width))};
  kernel.run = [=, table = node.inputs[0], indices = node.inputs[1],
                rows = node.output()](const Frame& frame) {
    const auto row_of = [&](int64_t i) {
      return frame.at<std::byte>(table) +
             std::clamp<int64_t>(frame.at<int32_t>(indices)[i], 0, height - 1) * bytes;
    };
    frame.pool.run(tasks, [&](int64_t task, float* /*scratch*/) {
      for (int64_t i = part_start(count, task, tasks), end = part_start(count, task + 1, tasks);
           i < end; ++i) {
        // The rows lie far apart, so the processor would not fetch them ahead.
        constexpr int64_t kRowsAhead = 6;
        if (i + kRowsAhead < end)
          fetch_row(reinterpret_cast<const float*>(row_of(i + kRowsAhead)), bytes / 4);
        std::memcpy(frame.at<std::byte>(rows) + i * bytes, row_of(i), bytes);
      }
    });
  };
  return kernel;
}

}  // namespace lockstep::cpu
