#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "lockstep/config.h"
#include "lockstep/tensor.h"

// The operations of traced code. They follow NumPy: operands broadcast, negative axes count from
// the end, and integers meet floats as floats.
namespace lockstep {

using Axes = std::vector<int>;

/// A tensor, or a number that takes the dtype of the tensor beside it.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number) : number_(static_cast<double>(number)) {}
  /// Anything that stands for a tensor: a variable, or a group of one.
  template <class T>
  requires(std::is_convertible_v<const T&, Tensor> && !std::is_same_v<T, Tensor>)
      Operand(const T& value)
      : tensor_(as_tensor(value)) {}

  const Tensor& tensor() const { return tensor_; }
  const std::optional<double>& number() const { return number_; }

 private:
  static Tensor as_tensor(const Tensor& tensor) { return tensor; }

  Tensor tensor_;
  std::optional<double> number_;
};

// Making tensors.
Tensor constant(const Array& value);
Tensor full(const Shape& shape, double value, DType dtype = DType::Float32);
Tensor zeros(const Shape& shape, DType dtype = DType::Float32);
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
/// 0, 1, ..., count - 1.
Tensor arange(std::int64_t count, DType dtype = DType::Int32);
Tensor one_hot(const Tensor& indices, std::int64_t classes, DType dtype = DType::Float32);
Tensor cast(const Tensor& x, DType dtype);
Tensor stop_gradient(const Tensor& x);

// Arithmetic. Division gives floats.
Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator-(const Tensor& x);
/// a / b, or 0 where b is 0.
Tensor divide_no_nan(const Operand& a, const Operand& b);
/// The remainder, with the sign of b.
Tensor mod(const Operand& a, const Operand& b);
Tensor pow(const Operand& base, const Operand& exponent);
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
Tensor clip(const Tensor& x, const Operand& low, const Operand& high);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor square(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor floor(const Tensor& x);
/// Halves round to the even neighbour.
Tensor round(const Tensor& x);

// Comparisons and logic. They give Bool.
Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_not(const Tensor& x);
Tensor is_finite(const Tensor& x);
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);

// Reductions. No axes means all of them.
Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor max(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor min(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor any(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor all(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// The first position of the largest value.
Tensor argmax(const Tensor& x, int axis = -1);

// Shapes.
/// One size may be -1.
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor expand_dims(const Tensor& x, int axis);
Tensor squeeze(const Tensor& x, int axis);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// No axes means their reverse order.
Tensor transpose(const Tensor& x, const Axes& axes = {});
Tensor moveaxis(const Tensor& x, int from, int to);
Tensor flip(const Tensor& x, int axis);
/// Python's x[start:stop:step] along one axis, for a positive step.
Tensor slice(const Tensor& x, int axis, std::int64_t start, std::int64_t stop,
             std::int64_t step = 1);
/// Zeros before and after, along one axis.
Tensor pad(const Tensor& x, int axis, std::int64_t before, std::int64_t after);
Tensor concatenate(const std::vector<Tensor>& tensors, int axis);
Tensor stack(const std::vector<Tensor>& tensors, int axis = 0);
/// Parts of equal size.
std::vector<Tensor> split(const Tensor& x, int parts, int axis);
/// Rows of `table`. An index outside it takes the nearest row.
Tensor take(const Tensor& table, const Tensor& indices);

// Linear algebra.
/// The product over the last two axes. Leading axes broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);
/// A product of two tensors in Einstein's notation, such as "abc,cd->abd" or "...c,cd->...d".
Tensor einsum(const std::string& equation, const Tensor& a, const Tensor& b);

// Neural networks. Images are (batch, height, width, channels).
Tensor relu(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);

struct Normalized {
  Tensor value;     ///< (x - mean) / sqrt(variance + epsilon)
  Tensor mean;      ///< With the reduced axes kept.
  Tensor variance;  ///< Likewise.
};
Normalized normalize(const Tensor& x, const Axes& axes, double epsilon);

/// A height and a width. One number stands for both.
struct Size2 : std::array<std::int64_t, 2> {
  Size2(std::int64_t both = 1) : Size2(both, both) {}
  Size2(std::int64_t height, std::int64_t width) : std::array<std::int64_t, 2>{height, width} {}

  Config to_config() const;
  static Size2 from_config(const Config& config);
};

struct WindowOptions {
  Size2 strides = 1;
  std::string padding = "valid";  ///< Or "same".
  Size2 dilation_rate = 1;
};

/// `kernel` is (height, width, channels / groups, filters).
Tensor conv2d(const Tensor& x, const Tensor& kernel, const WindowOptions& options = {});
/// The adjoint of the conv2d that maps images of `size` to x. `kernel` is (height, width, filters,
/// channels of x).
Tensor conv2d_transpose(const Tensor& x, const Tensor& kernel, Size2 size,
                        const WindowOptions& options = {});
Tensor max_pool2d(const Tensor& x, Size2 size, const WindowOptions& options);
/// Padding does not count towards an average.
Tensor average_pool2d(const Tensor& x, Size2 size, const WindowOptions& options);

// Loops.
struct ScanResult {
  std::vector<Tensor> carry{};
  std::vector<Tensor> outputs{};
};
using ScanBody =
    std::function<ScanResult(const std::vector<Tensor>& carry, const std::vector<Tensor>& items)>;

/// Runs `body` on each item along the first axis of `sequences`. Returns the last carry and the
/// stacked outputs. The body is traced once, whatever the length.
ScanResult scan(const ScanBody& body, const std::vector<Tensor>& carry,
                const std::vector<Tensor>& sequences, bool reverse = false);

/// The derivatives of the sum of `y`, one for each of `xs`.
std::vector<Tensor> gradients(const Tensor& y, const std::vector<Tensor>& xs);

}  // namespace lockstep
