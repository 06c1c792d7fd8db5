#include "backend/cpu/kernel.h"
#include "backend/cpu/simd/panel.h"
#include "backend/cpu/simd/vector_ops.h"

namespace lockstep::cpu {
namespace {

bool is_by_vector(const Graph& graph, const Node& node, const Epilogue& epilogue) {
  const Shape& shape = graph.shape(node.output());
  return shape.rank() == 2 && shape[1] == 1 && !node.get<MatMulSpec>().transpose_a &&
         epilogue.addend < 0 && !epilogue.relu;
}

std::function<void(const Frame&)> product_by_vector(const Graph& graph, const Node& node,
                                                    const Epilogue& epilogue) {
  const int64_t rows = graph.shape(node.output())[0];
  const int64_t depth = graph.shape(node.inputs[0])[1];
  const int64_t block = round_up(ceil_div(4 * kElementsPerTask, depth), kWidestVector);
  return [=, tasks = ceil_div(rows, block), a = node.inputs[0], b = node.inputs[1],
          multiply = panel_ops().multiply_by_vector](const Frame& frame) {
    frame.pool.run(tasks, [&](int64_t task, float* /*scratch*/) {
      const int64_t row = task * block;
      multiply(frame.at(a) + row * depth, std::min(block, rows - row), depth, frame.at(b),
               epilogue.bias >= 0 ? *frame.at(epilogue.bias) : 0, frame.at(epilogue.output) + row);
    });
  };
}

/// As in the gradient of a layer with one unit.
bool is_small_outer_product(const Graph& graph, const Node& node, const Epilogue& epilogue) {
  const Shape& shape = graph.shape(node.output());
  return shape.rank() == 2 && graph.elements(node.inputs[0]) == shape[0] &&
         shape.elements() <= kElementsPerTask && epilogue.output == node.output();
}

std::function<void(const Frame&)> outer_product(const Graph& graph, const Node& node) {
  return [a = node.inputs[0], b = node.inputs[1], c = node.output(),
          rows = graph.shape(node.output())[0], columns = graph.shape(node.output())[1],
          multiply = panel_ops().multiply_outer](const Frame& frame) {
    multiply(frame.at(a), rows, frame.at(b), columns, frame.at(c));
  };
}

/// As in the gradient of that layer's weights. A column lies in memory as its transpose does.
bool is_small_row_product(const Graph& graph, const Node& node, const Epilogue& epilogue) {
  const Shape& shape = graph.shape(node.output());
  return shape.rank() == 2 && shape[1] == 1 && node.get<MatMulSpec>().transpose_a &&
         graph.elements(node.inputs[0]) <= kElementsPerTask && epilogue.output == node.output();
}

std::function<void(const Frame&)> row_product(const Graph& graph, const Node& node) {
  return [matrix = node.inputs[0], row = node.inputs[1], c = node.output(),
          depth = graph.elements(node.inputs[1]), columns = graph.elements(node.output()),
          multiply = panel_ops().multiply_row](const Frame& frame) {
    multiply(frame.at(row), depth, frame.at(matrix), columns, frame.at(c));
  };
}

}  // namespace

std::optional<Kernel> plan_thin_product(const Graph& graph, const Node& node,
                                        const Epilogue& epilogue) {
  Kernel kernel = kernel_for(node, epilogue);
  if (is_by_vector(graph, node, epilogue)) {
    kernel.run = product_by_vector(graph, node, epilogue);
  } else if (is_small_outer_product(graph, node, epilogue)) {
    kernel.run = outer_product(graph, node);
  } else if (is_small_row_product(graph, node, epilogue)) {
    kernel.run = row_product(graph, node);
  } else {
    return std::nullopt;
  }
  return kernel;
}

}  // namespace lockstep::cpu
