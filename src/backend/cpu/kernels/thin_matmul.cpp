#include <bit>

#include "backend/cpu/kernels/matmul_operands.h"
#include "backend/cpu/simd/thin.h"
#include "backend/cpu/simd/vector_ops.h"
#include "core/convert.h"
#include "core/fail.h"

namespace lockstep::cpu {
namespace {

float as_float32(float value) { return value; }
float as_float32(std::uint16_t value) { return std::bit_cast<float>(uint32_t{value} << 16U); }

/// A task makes all rows of some columns, so b is read once.
class ThinMatMulKernel {
 public:
  ThinMatMulKernel(const Graph& graph, const MatMulOperands& operands, const Epilogue& epilogue,
                   int threads)
      : operands_(operands),
        epilogue_(epilogue),
        rounds_(graph.type(operands.a).dtype == DType::BFloat16),
        is_result_narrow_(graph.type(epilogue.output).dtype == DType::BFloat16),
        b_size_(static_cast<int64_t>(size_of(graph.type(operands.b).dtype))),
        multiply_(
            thin_function(graph.type(operands.b).dtype, rounds_, operands.problem.transpose_b)) {
    // The sums of a task stay in L1.
    constexpr int64_t kMostSums = 4096;
    const MatMulProblem& p = operands.problem;
    is_shared_ = p.batch * p.depth * p.columns >= 4 * kElementsPerTask;
    const int64_t least = ceil_div(p.rows * p.columns, kMostSums);
    const int64_t across = is_shared_ ? round_up(least, ceil_div(threads, p.batch)) : least;
    task_columns_ = round_up(ceil_div(p.columns, across), 2 * kWidestVector);
    across_ = ceil_div(p.columns, task_columns_);
  }

  void describe(Kernel& kernel) const {
    const MatMulProblem& p = operands_.problem;
    kernel.configuration =
        text("tasks of {}x{}, b streamed{}", p.rows, task_columns_, rounds_ ? ", bfloat16" : "");
    kernel.thread_scratch = sums_size() + (rounds_ ? p.rows * p.depth + kWidestVector : 0);
    const double column = memory_time(p.depth) + product_time(p.rows * p.depth);
    kernel.loops = {
        Loop::over(p.batch * p.columns, p.batch * across_, column).shared_if(is_shared_)};
  }

  void operator()(const Frame& frame) const {
    const MatMulProblem& p = operands_.problem;
    frame.pool.run(p.batch * across_, is_shared_, [&](int64_t task, float* scratch) {
      const int64_t matrix = task / across_;
      const int64_t first = task % across_ * task_columns_;
      const ThinProduct product{
          rows_of_a(frame, matrix, scratch + sums_size()),
          frame.at<std::byte>(operands_.b) + operands_.b_offset(matrix, 0, first) * b_size_,
          operands_.b_step(),
          p.rows,
          p.depth,
          std::min(task_columns_, p.columns - first),
          scratch,
          sums_step()};
      multiply_(product);
      is_result_narrow_ ? finish<std::uint16_t>(frame, product, matrix, first)
                        : finish<float>(frame, product, matrix, first);
    });
  }

 private:
  /// With a cache line between rows, so that they fall into different sets.
  int64_t sums_step() const { return task_columns_ + kWidestVector; }
  int64_t sums_size() const { return operands_.problem.rows * sums_step(); }

  const float* rows_of_a(const Frame& frame, int64_t matrix, float* widened) const {
    const int64_t size = operands_.problem.rows * operands_.problem.depth;
    if (!rounds_) return frame.at(operands_.a) + matrix * size;
    const std::uint16_t* const first = frame.at<std::uint16_t>(operands_.a) + matrix * size;
    std::transform(first, first + size, widened, [](std::uint16_t x) { return as_float32(x); });
    return widened;
  }

  template <class T>
  void finish(const Frame& frame, const ThinProduct& product, int64_t matrix, int64_t first) const {
    constexpr bool kIsWide = std::is_same_v<T, float>;
    const auto rounded = [](float x) { return kIsWide ? x : round_to_bfloat16(x); };
    for (int64_t m = 0; m < product.rows; ++m) {
      const int64_t start = (matrix * product.rows + m) * operands_.problem.columns + first;
      const T* const bias = epilogue_.bias >= 0 ? frame.at<T>(epilogue_.bias) + first : nullptr;
      const T* const addend =
          epilogue_.addend >= 0 ? frame.at<T>(epilogue_.addend) + start : nullptr;
      T* const result = frame.at<T>(epilogue_.output) + start;
      for (int64_t n = 0; n < product.columns; ++n) {
        float value = rounded(product.sums[m * product.sums_step + n]);
        if (bias != nullptr) value = rounded(value + as_float32(bias[n]));
        if (addend != nullptr) value = rounded(value + as_float32(addend[n]));
        if (epilogue_.relu && value < 0) value = 0;
        result[n] =
            kIsWide ? static_cast<T>(value) : static_cast<T>(std::bit_cast<uint32_t>(value) >> 16U);
      }
    }
  }

  MatMulOperands operands_;
  Epilogue epilogue_;
  bool rounds_, is_result_narrow_, is_shared_;
  int64_t b_size_, task_columns_, across_;
  ThinFunction multiply_;
};

}  // namespace

std::optional<Kernel> plan_thin_matmul(const Graph& graph, const Node& node,
                                       const MatMulOperands& operands, const Epilogue& epilogue,
                                       int threads) {
  // A smaller b stays in the cache, where only a transposing copy at every run would cost more.
  constexpr int64_t kLeastElements = 128 << 10;
  constexpr int64_t kLeastSide = 64;
  const MatMulProblem& p = operands.problem;
  const bool is_large = p.depth * p.columns >= kLeastElements;
  const bool gains = p.transpose_b ? p.depth >= kLeastSide && (is_large || !p.is_b_fixed)
                                   : p.columns >= kLeastSide && is_large;
  if (p.rows > kMostThinRows || p.transpose_a || !gains) return std::nullopt;
  Kernel kernel = kernel_for(node, epilogue);
  const ThinMatMulKernel product(graph, operands, epilogue, threads);
  product.describe(kernel);
  kernel.run = product;
  return kernel;
}

}  // namespace lockstep::cpu
