#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "lockstep/tensor.h"

namespace lockstep {

/// A tensor, or a number that takes the dtype of the tensor beside it.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number) : number_(static_cast<double>(number)) {
    if constexpr (std::is_integral_v<T>) {
      if (number_ < 0 || static_cast<std::uint64_t>(number) <= INT64_MAX)
        integer_ = static_cast<std::int64_t>(number);
    }
  }
  /// Anything that stands for a tensor: a variable, or a group of one.
  template <class T>
  requires(std::is_convertible_v<const T&, Tensor> && !std::is_same_v<T, Tensor>)
      Operand(const T& value)
      : tensor_(as_tensor(value)) {}

  const Tensor& tensor() const { return tensor_; }
  const std::optional<double>& number() const { return number_; }
  /// The same number with all its digits, if it was given as an integer.
  const std::optional<std::int64_t>& integer() const { return integer_; }

 private:
  static Tensor as_tensor(const Tensor& tensor) { return tensor; }

  Tensor tensor_;
  std::optional<double> number_;
  std::optional<std::int64_t> integer_;
};

/// Floats round to the nearest. A float becomes the integer towards zero, the nearest that the
/// dtype has, or 0 if it is NaN. An integer keeps its low bits.
Tensor cast(const Tensor& x, DType dtype);
/// The same bits, as a dtype of the same width.
Tensor bitcast(const Tensor& x, DType dtype);
Tensor stop_gradient(const Tensor& x);

// Arithmetic. Division gives floats.
Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator-(const Tensor& x);
/// a / b, or 0 where b is 0.
Tensor divide_no_nan(const Operand& a, const Operand& b);
/// Rounds towards minus infinity. Integers stay integers.
Tensor floor_divide(const Operand& a, const Operand& b);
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
Tensor cbrt(const Tensor& x);
Tensor hypot(const Operand& a, const Operand& b);
Tensor exp(const Tensor& x);
Tensor exp2(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor logaddexp(const Operand& a, const Operand& b);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor atan2(const Operand& y, const Operand& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor trunc(const Tensor& x);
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
Tensor logical_xor(const Tensor& a, const Tensor& b);
Tensor logical_not(const Tensor& x);
Tensor is_finite(const Tensor& x);
Tensor is_nan(const Tensor& x);
Tensor is_inf(const Tensor& x);
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);

// The bits of integers and booleans. A shift by the width or more leaves none of them.
Tensor bitwise_and(const Operand& a, const Operand& b);
Tensor bitwise_or(const Operand& a, const Operand& b);
Tensor bitwise_xor(const Operand& a, const Operand& b);
Tensor bitwise_not(const Tensor& x);
Tensor left_shift(const Operand& x, const Operand& bits);
/// A negative number stays negative.
Tensor right_shift(const Operand& x, const Operand& bits);

}  // namespace lockstep
