#include "backend/cpu/kernels/matmul_operands.h"

#include "backend/cpu/products.h"

namespace lockstep::cpu {
namespace {

/// Where one tap falls in each window from `first` on. -1 is padding.
void find_tap(const Patches& patches, int64_t tap, int64_t first, std::span<int64_t> offsets) {
  const WindowAxis height = patches.window.height;
  const WindowAxis width = patches.window.width;
  const int64_t channels = patches.channels;
  const int64_t left = width.source(0, tap % width.size);
  const int64_t top = height.source(0, tap / width.size);
  int64_t column = first % width.output;
  int64_t row = first / width.output % height.output;
  int64_t image = first / width.output / height.output;
  for (auto offset = offsets.begin(); offset != offsets.end(); column = 0) {
    const int64_t y = top + row * height.stride;
    const int64_t start = (image * height.input + y) * width.input;
    const auto limit = static_cast<uint64_t>(height.inside(y) ? width.input : 0);
    const auto end = offset + std::min<int64_t>(width.output - column, offsets.end() - offset);
    for (int64_t x = left + column * width.stride; offset != end; ++offset, x += width.stride)
      *offset = static_cast<uint64_t>(x) < limit ? (start + x) * channels : -1;
    if (++row == height.output) std::tie(image, row) = std::pair(image + 1, 0);
  }
}

MatMulProblem problem_of(const Graph& graph, const Node& node) {
  const Shape& a = graph.shape(node.inputs[0]);
  const Shape& c = graph.shape(node.output());
  if (node.op == Op::MatMul) {
    const auto [transpose_a, transpose_b] = node.get<MatMulSpec>();
    return {c.axes(0, -2).elements(),     c.dim(-2),   c.dim(-1),
            a.dim(transpose_a ? -2 : -1), transpose_a, transpose_b};
  }
  const int64_t rows = c.axes(0, -1).elements();
  if (node.op == Op::ConvKernelGrad)
    return {1, rows, c.back(), graph.shape(node.inputs[1]).axes(0, -1).elements(), true};
  return {1, rows, c.back(), a.back(), false, node.op == Op::ConvInputGrad};
}

}  // namespace

const PanelOps& panel_ops_for(const Graph& graph, const Node& product, ValueId operand) {
  return graph.type(product.inputs[0]).dtype == DType::BFloat16
             ? bfloat16_panel_ops(graph.type(operand).dtype)
             : panel_ops();
}

bool runs_as_matmul(const Graph& graph, const Node& node) {
  const auto& window = node.get<Window>();
  if (is_pointwise(window)) return true;
  if (node.op != Op::ConvKernelGrad || window.groups > 1) return false;
  // Only copied patches have pixels in pairs. Else a copy pays where many filters read it.
  constexpr int64_t kLeastChannels = 64;
  const Shape& kernel = graph.shape(node.output());
  return graph.type(node.inputs[0]).dtype == DType::BFloat16 ||
         std::min(kernel[2], kernel[3]) >= kLeastChannels;
}

void Patches::pack(const PanelOps& ops, const void* images, int64_t first_row, int64_t depth,
                   int64_t first_column, int64_t columns, int64_t* offsets, float* packed,
                   int64_t packed_step) const {
  for (int64_t done = 0; done < columns;) {
    const int64_t channel = (first_column + done) % channels;
    const int64_t count = std::min(channels - channel, columns - done);
    const std::span<int64_t> rows(offsets, depth);
    find_tap(*this, (first_column + done) / channels, first_row, rows);
    ops.pack_gathered(ops.element(images, channel), rows, count, packed + done, packed_step);
    done += count;
  }
}

MatMulOperands::MatMulOperands(const Graph& graph, const Node& node, const Epilogue& epilogue,
                               const Planning& planning)
    : a(node.inputs[0]), b(node.inputs[1]), problem(problem_of(graph, node)) {
  if (node.op == Op::ConvKernelGrad && !is_pointwise(node.get<Window>()))
    patches = {node.get<Window>(), graph.shape(a).back()};
  problem.is_a_gathered = patches.has_value();
  problem.may_split_depth = problem.transpose_a && !epilogue.relu && !planning.is_slice &&
                            graph.type(epilogue.output).dtype == DType::Float32;
  problem.transpose_b = problem.transpose_b && problem.depth > 1 && problem.columns > 1;
  // One column would leave the lanes empty, and it lies in memory as its transpose does.
  if (problem.columns == 1 && problem.transpose_a && epilogue.bias < 0 && !patches &&
      graph.type(a).dtype == graph.type(b).dtype) {
    std::swap(a, b);
    std::swap(problem.rows, problem.columns);
    problem.transpose_a = false;
  }
  problem.is_b_fixed = planning.is_fixed(graph, b);
  const PanelOps& ops = panel_ops_for(graph, node, b);
  problem.may_keep_b =
      planning.may_keep(graph, b, ops.words(problem.depth) * round_up(problem.columns, ops.width));
}

}  // namespace lockstep::cpu
