// Times matmuls and convolutions on one thread, with their packing. A word on the command line
// chooses the lines that hold it.

#include <cmath>
#include <ctime>
#include <iostream>

#include "backend/cpu/lowering.h"
#include "backend/cpu/plan.h"
#include "backend/cpu/simd/panel.h"
#include "core/fail.h"
#include "graph/cost.h"
#include "graph/trace.h"
#include "lockstep/ops.h"
#include "lockstep/random.h"

namespace lockstep::cpu {
namespace {

double best_gflops(double flops, const std::function<void()>& action) {
  constexpr int kRounds = 8;
  const int repeats = static_cast<int>(std::ceil(2e8 / flops));
  std::clock_t best = std::numeric_limits<std::clock_t>::max();
  for (int round = 0; round < kRounds; ++round) {
    const std::clock_t start = std::clock();
    for (int i = 0; i < repeats; ++i) action();
    best = std::min(best, std::clock() - start);
  }
  return flops * repeats * CLOCKS_PER_SEC / static_cast<double>(best) / 1e9;
}

/// Of the micro-kernel, on operands that stay in L1.
double peak_gflops(const PanelOps& ops) {
  constexpr int64_t kDepth = 4096;
  constexpr int64_t kRows = kPanelRowMultiple;
  const Array zeros = Array::zeros({kDepth + ops.width});
  const Array result = Array::zeros({kRows, ops.width});
  const std::vector<int64_t> a_rows(kRows);
  const std::vector<int64_t> c_rows = evenly_spaced(kRows, ops.width);
  const Segment segment{0, 0, kDepth};
  const Panel panel{.a = zeros.data<float>(),
                    .a_rows = a_rows.data(),
                    .b = zeros.data<float>(),
                    .segments = {&segment, 1},
                    .c = result.data<float>(),
                    .c_rows = c_rows.data(),
                    .rows = kRows,
                    .columns = ops.width};
  return best_gflops(static_cast<double>(2 * kRows * kDepth * ops.width * ops.depth_in_word),
                     [&] { ops.multiply(panel); });
}

/// A weight is float32 under either policy.
double product_gflops(Op op, const Shape& a, const Shape& b, const Attributes& attributes,
                      DType dtype, bool is_b_weight) {
  const Types types = {{dtype, a}, {is_b_weight ? DType::Float32 : dtype, b}};
  const Graph graph = trace_function(types, [&](const TensorList& x) {
    return emit_many(op, {x[0], cast(x[1], dtype)}, attributes);
  });
  const Plan plan(lower_for_cpu(graph, 0, 2, {}), {}, 0, {});
  const Array memory = Array::zeros({plan.frame_size()});
  const Array scratch = Array::zeros({plan.thread_scratch() + 1});
  const Plan::Run run = plan.start(memory.data<float>(), nullptr);
  std::vector<Array> operands;
  for (int i = 0; i < count_of(types); ++i) {
    operands.push_back(random_normal(types[i].shape, i).astype(types[i].dtype));
    run.bind(i, operands.back().bytes());
  }
  ThreadPool pool(1);
  const Frame frame{Workers(pool, scratch.data<float>())};
  return best_gflops(count_flops(graph, graph.nodes().back()), [&] { run.run_rest(frame); });
}

struct Report {
  void product(Op op, const Shape& a, const Shape& b, const Attributes& attributes,
               bool is_b_weight) const {
    const std::string name = text("{} {} {}{}", rules_of(op).name, a, b,
                                  op == Op::MatMul ? " " + describe(attributes) : "");
    if (name.find(wanted) == std::string::npos) return;
    std::cout << text("{:60} {:8.0f} {:8.0f}\n", name,
                      product_gflops(op, a, b, attributes, DType::Float32, is_b_weight),
                      product_gflops(op, a, b, attributes, DType::BFloat16, is_b_weight));
  }

  /// The three products of a layer.
  void dense(int64_t rows, int64_t inputs, int64_t units) const {
    product(Op::MatMul, {rows, inputs}, {inputs, units}, MatMulSpec{}, true);
    product(Op::MatMul, {rows, units}, {inputs, units}, MatMulSpec{.transpose_b = true}, true);
    product(Op::MatMul, {rows, inputs}, {rows, units}, MatMulSpec{.transpose_a = true}, false);
  }

  void convolution(const Shape& x, const Shape& kernel, int stride = 1) const {
    const Graph forward = trace_function({{DType::Float32, x}, {DType::Float32, kernel}},
                                         [&](const TensorList& in) -> TensorList {
                                           return {conv2d(in[0], in[1], {stride, "same"})};
                                         });
    const Attributes& window = forward.nodes().back().attributes;
    const Shape& y = forward.shape(forward.results[0]);
    product(Op::Conv, x, kernel, window, true);
    product(Op::ConvInputGrad, y, kernel, window, true);
    product(Op::ConvKernelGrad, x, y, window, false);
  }

  std::string wanted;
};

}  // namespace
}  // namespace lockstep::cpu

int main(int argc, char** argv) try {
  using namespace lockstep;
  std::cout << text("{:60} {:>8} {:>8}\n", "GFLOP/s", "float32", "bfloat16")
            << text("{:60} {:8.0f} {:8.0f}\n", "peak", cpu::peak_gflops(cpu::panel_ops()),
                    cpu::peak_gflops(cpu::bfloat16_panel_ops(DType::BFloat16)));
  const cpu::Report report{argc > 1 ? argv[1] : ""};
  report.dense(128, 784, 512);
  report.dense(256, 2048, 2048);
  report.dense(1024, 768, 3072);
  report.dense(2048, 1024, 256);
  report.product(Op::MatMul, {1, 768}, {768, 3072}, MatMulSpec{}, true);
  report.product(Op::MatMul, {1, 768}, {32000, 768}, MatMulSpec{.transpose_b = true}, true);
  report.convolution({64, 13, 13, 32}, {3, 3, 32, 64});
  report.convolution({2, 224, 224, 3}, {7, 7, 3, 64}, 2);
  report.convolution({8, 56, 56, 64}, {1, 1, 64, 256});
  report.convolution({8, 28, 28, 256}, {3, 3, 256, 256}, 2);
  report.convolution({8, 14, 14, 1024}, {1, 1, 1024, 256});
  report.convolution({8, 14, 14, 256}, {3, 3, 256, 256});
  report.convolution({8, 7, 7, 512}, {3, 3, 512, 512});
  report.convolution({8, 28, 28, 256}, {3, 3, 8, 256});
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
