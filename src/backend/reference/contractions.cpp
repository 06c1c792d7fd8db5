#include <cmath>

#include "backend/reference/interpreter.h"
#include "core/strided.h"

namespace lockstep::reference {
namespace {

double larger(double a, double b) { return apply_elementwise(Op::Max, DType::Float64, a, b, 0); }

Value reduce_axes(Op op, const Value& x, const Shape& shape) {
  Value output = Value::filled(shape, op == Op::ReduceSum ? 0 : -INFINITY);
  Shape strides = strides_of(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] *= shape[axis] == 1 ? 0 : 1;
  auto number = x.numbers.begin();
  for_each_index(x.shape, [&](const Shape& index) {
    double& total = output.numbers[offset_of(index, strides)];
    total = op == Op::ReduceSum ? total + *number : larger(total, *number);
    ++number;
  });
  return output;
}

Value multiply_matrices(const MatMulSpec& spec, const Value& a, const Value& b,
                        const Shape& shape) {
  const int64_t rows = shape.dim(-2);
  const int64_t columns = shape.dim(-1);
  const int64_t depth = a.shape.dim(spec.transpose_a ? -2 : -1);
  Value output{shape, {}};
  for_each_index({shape.axes(0, -2).elements(), rows, columns}, [&](const Shape& index) {
    const double* left = &a.numbers[index[0] * rows * depth];
    const double* right = &b.numbers[index[0] * depth * columns];
    double total = 0;
    for (int64_t k = 0; k < depth; ++k) {
      total += left[spec.transpose_a ? k * rows + index[1] : index[1] * depth + k] *
               right[spec.transpose_b ? index[2] * depth + k : k * columns + index[2]];
    }
    output.numbers.push_back(total);
  });
  return output;
}

/// Calls `visit(input pixel, output pixel, tap)` for each tap that falls inside an image.
template <class Visit>
void for_each_tap(const Window& window, int64_t images, const Visit& visit) {
  const WindowAxis& h = window.height;
  const WindowAxis& w = window.width;
  for_each_index({images, h.output, w.output, h.size, w.size}, [&](const Shape& at) {
    const int64_t y = h.source(at[1], at[3]);
    const int64_t x = w.source(at[2], at[4]);
    if (!h.inside(y) || !w.inside(x)) return;
    visit((at[0] * h.input + y) * w.input + x, (at[0] * h.output + at[1]) * w.output + at[2],
          at[3] * w.size + at[4]);
  });
}

Value convolve(const Node& node, const Values& inputs, const Shape& shape) {
  const auto& window = node.get<Window>();
  Value output = Value::filled(shape, 0);
  const Shape& kernel = node.op == Op::ConvKernelGrad ? shape : inputs[1].shape;
  const int64_t depth = kernel[2];
  const int64_t filters = kernel[3];
  const std::vector<double>& a = inputs[0].numbers;
  const std::vector<double>& b = inputs[1].numbers;
  for_each_tap(window, inputs[0].shape[0],
               [&](int64_t input_pixel, int64_t output_pixel, int64_t tap) {
                 for (int64_t filter = 0; filter < filters; ++filter) {
                   const int64_t group = filter / (filters / window.groups);
                   for (int64_t channel = 0; channel < depth; ++channel) {
                     const int64_t x = (input_pixel * window.groups + group) * depth + channel;
                     const int64_t k = (tap * depth + channel) * filters + filter;
                     const int64_t y = output_pixel * filters + filter;
                     if (node.op == Op::Conv) output.numbers[y] += a[x] * b[k];
                     if (node.op == Op::ConvInputGrad) output.numbers[x] += a[y] * b[k];
                     if (node.op == Op::ConvKernelGrad) output.numbers[k] += a[x] * b[y];
                   }
                 }
               });
  return output;
}

Value pool(const Node& node, const Values& inputs, const Shape& shape) {
  const bool forward = node.op == Op::MaxPool;
  Value output = Value::filled(shape, forward ? -INFINITY : 0);
  std::vector<bool> claimed(inputs.back().numbers.size());
  const int64_t channels = shape[3];
  for_each_tap(node.get<Window>(), shape[0],
               [&](int64_t input_pixel, int64_t output_pixel, int64_t) {
                 for (int64_t channel = 0; channel < channels; ++channel) {
                   const int64_t x = input_pixel * channels + channel;
                   const int64_t y = output_pixel * channels + channel;
                   if (forward) {
                     output.numbers[y] = larger(output.numbers[y], inputs[0].numbers[x]);
                   } else if (!claimed[y] && inputs[0].numbers[x] == inputs[1].numbers[y]) {
                     claimed[y] = true;
                     output.numbers[x] += inputs[2].numbers[y];
                   }
                 }
               });
  return output;
}

}  // namespace

Value apply_contraction(const Node& node, const Values& inputs, const Shape& shape) {
  switch (node.op) {
    case Op::ReduceSum:
    case Op::ReduceMax: return reduce_axes(node.op, inputs[0], shape);
    case Op::MatMul: return multiply_matrices(node.get<MatMulSpec>(), inputs[0], inputs[1], shape);
    case Op::MaxPool:
    case Op::MaxPoolGrad: return pool(node, inputs, shape);
    default: return convolve(node, inputs, shape);
  }
}

}  // namespace lockstep::reference
