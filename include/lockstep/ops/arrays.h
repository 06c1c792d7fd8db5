#pragma once

#include <string>

#include "lockstep/tensor.h"

namespace lockstep {

using Axes = std::vector<int>;

// Making tensors.
/// With the array's dtype.
Tensor constant(const Array& value);
Tensor full(const Shape& shape, double value, DType dtype = DType::Float32);
Tensor zeros(const Shape& shape, DType dtype = DType::Float32);
Tensor ones(const Shape& shape, DType dtype = DType::Float32);
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
/// 0, 1, ..., count - 1.
Tensor arange(std::int64_t count, DType dtype = DType::Int32);
Tensor one_hot(const Tensor& indices, std::int64_t classes, DType dtype = DType::Float32);

// Reductions. No axes means all of them. Sums and products of integers have 32 bits at least.
Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor prod(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor variance(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor max(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor min(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor any(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor all(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// The first position of the largest value.
Tensor argmax(const Tensor& x, int axis = -1);
Tensor argmin(const Tensor& x, int axis = -1);
Tensor cumsum(const Tensor& x, int axis = -1);
Tensor cumprod(const Tensor& x, int axis = -1);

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
/// `mode` is "reflect", which does not repeat the end, "symmetric", which does, "edge" or "wrap".
Tensor pad(const Tensor& x, int axis, std::int64_t before, std::int64_t after,
           const std::string& mode);
Tensor concatenate(const std::vector<Tensor>& tensors, int axis);
Tensor stack(const std::vector<Tensor>& tensors, int axis = 0);
/// Parts of equal size.
std::vector<Tensor> split(const Tensor& x, int parts, int axis);

// Linear algebra.
/// The product over the last two axes. Leading axes broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);
/// A product in Einstein's notation, such as "abc,cd->abd" or "...c,cd->...d".
Tensor einsum(const std::string& equation, const std::vector<Tensor>& operands);
Tensor einsum(const std::string& equation, const Tensor& a, const Tensor& b);

}  // namespace lockstep
