// Times our matmul and convolution kernels beside oneDNN's, on one thread.

#include <oneapi/dnnl/dnnl.h>

#include <chrono>
#include <cmath>
#include <iostream>

#include "backend/cpu/kernel.h"
#include "core/fail.h"
#include "graph/cost.h"
#include "graph/trace.h"
#include "lockstep/ops.h"
#include "lockstep/random.h"

extern "C" void omp_set_num_threads(int threads);

namespace lockstep::cpu {
namespace {

double best_seconds(const Graph& graph, const Kernel& kernel) {
  std::vector<Array> arrays;
  std::vector<void*> slots;
  for (ValueId value = 0; value < graph.value_count(); ++value)
    slots.push_back(arrays.emplace_back(random_normal(graph.shape(value), value)).bytes());
  ThreadPool pool(1);
  const Array own_scratch = Array::zeros({kernel.thread_scratch + 1});
  const Array scratch = Array::zeros({kernel.shared_scratch + 1});
  const Array prepared = Array::zeros({kernel.prepared_size + 1});
  const Frame frame{Workers(pool, own_scratch.data<float>()),
                    {},
                    nullptr,
                    slots.data(),
                    scratch.data<float>(),
                    prepared.data<float>()};
  double best = INFINITY;
  for (int round = 0; round < 20; ++round) {
    const auto start = std::chrono::steady_clock::now();
    if (kernel.prepare) kernel.prepare(frame);
    kernel.run(frame);
    best = std::min(
        best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

void report(const Graph& graph, const Kernel& ours, const Kernel& theirs) {
  const double own = count_flops(graph) / best_seconds(graph, ours) / 1e9;
  const double other = count_flops(graph) / best_seconds(graph, theirs) / 1e9;
  std::cout << text("{:28} {:20} {:20} {:5.0f} {:7.0f} {:6.2f}x\n", ours.name, graph.shape(0),
                    graph.shape(1), own, other, own / other);
}

Graph one_node(Op op, const Shape& a, const Shape& b, const Attributes& attributes) {
  return trace_function({{DType::Float32, a}, {DType::Float32, b}},
                        [&](const TensorList& x) { return emit_many(op, x, attributes); });
}

void compare_matmul(int64_t rows, int64_t depth, int64_t columns, MatMulSpec spec) {
  const Shape a = spec.transpose_a ? Shape{depth, rows} : Shape{rows, depth};
  const Shape b = spec.transpose_b ? Shape{columns, depth} : Shape{depth, columns};
  const Graph graph = one_node(Op::MatMul, a, b, spec);
  const Kernel library{"", [&](const Frame& frame) {
                         dnnl_sgemm(spec.transpose_a ? 'T' : 'N', spec.transpose_b ? 'T' : 'N',
                                    rows, columns, depth, 1, frame.at(0), a[1], frame.at(1), b[1],
                                    0, frame.at(2), columns);
                       }};
  report(graph, plan_matmul(graph, graph.nodes().back(), {.output = 2}, {}), library);
}

void compare_convolution(const Shape& x, const Shape& kernel, const WindowOptions& options) {
  const Graph forward = trace_function(
      {{DType::Float32, x}, {DType::Float32, kernel}},
      [&](const TensorList& in) -> TensorList { return {conv2d(in[0], in[1], options)}; });
  const Attributes& window = forward.nodes().back().attributes;
  const Shape& y = forward.shape(2);
  for (const Graph& graph : {forward, one_node(Op::ConvInputGrad, y, kernel, window),
                             one_node(Op::ConvKernelGrad, x, y, window)}) {
    const Node& node = graph.nodes().back();
    const Kernel direct = node.op == Op::ConvKernelGrad
                              ? plan_kernel_gradient(graph, node, {})
                              : plan_convolution(graph, node, {.output = 2}, 1);
    report(graph, plan_winograd(graph, node, {.output = 2}, {}).value_or(direct),
           plan_onednn_convolution(graph, node));
  }
}

}  // namespace
}  // namespace lockstep::cpu

int main() try {
  using namespace lockstep::cpu;
  omp_set_num_threads(1);
  std::cout << lockstep::text("{:70} {:>5} {:>7}\n", "GFLOP/s", "ours", "oneDNN");
  compare_matmul(128, 784, 512, {});
  compare_matmul(784, 128, 512, {.transpose_a = true});
  compare_matmul(128, 256, 512, {.transpose_b = true});
  compare_matmul(128, 4096, 512, {.transpose_a = true});
  compare_matmul(16, 10, 40, {});
  compare_convolution({64, 28, 28, 1}, {3, 3, 1, 32}, {});
  compare_convolution({64, 13, 13, 32}, {3, 3, 32, 64}, {});
  compare_convolution({32, 32, 32, 16}, {3, 3, 16, 16}, {1, "same"});
  compare_convolution({32, 16, 16, 32}, {3, 3, 32, 64}, {2, "same"});
  compare_convolution({32, 8, 8, 64}, {3, 3, 64, 64}, {1, "same"});
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
