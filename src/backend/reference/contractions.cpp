#include <cmath>

#include "backend/reference/kernels.h"
#include "core/strided.h"

namespace lockstep::reference {
namespace {

template <class T>
void reduce_axes(const Task& task) {
  const bool sums = task.node.op == Op::ReduceSum;
  const Shape& shape = task.output.shape();
  const std::vector<T> x = load<T>(task.inputs[0]);
  std::vector<T> totals(shape.elements(), identity_of<T>(sums, task.output.type.dtype));
  Shape strides = strides_of(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] *= shape[axis] == 1 ? 0 : 1;
  auto number = x.begin();
  for_each_index(task.inputs[0].shape(), [&](const Shape& index) {
    T& total = totals[offset_of(index, strides)];
    total = sums ? plus(total, *number) : larger(total, *number);
    ++number;
  });
  store(totals, task.output);
}

template <class T>
void add_up_along(const Task& task) {
  const int axis = task.node.get<Axes>().front();
  const int64_t step = strides_of(task.output.shape())[axis];
  const int64_t span = step * task.output.shape()[axis];
  std::vector<T> sums = load<T>(task.inputs[0]);
  for (int64_t first = 0; first < std::ssize(sums); first += span) {
    for (int64_t i = first + step; i < first + span; ++i) sums[i] = plus(sums[i - step], sums[i]);
  }
  store(sums, task.output);
}

template <class T>
void multiply_matrices(const Task& task) {
  const MatMulSpec spec = task.node.get<MatMulSpec>();
  const int64_t rows = task.output.shape().dim(-2);
  const int64_t columns = task.output.shape().dim(-1);
  const int64_t depth = task.inputs[0].shape().dim(spec.transpose_a ? -2 : -1);
  const std::vector<T> a = load<T>(task.inputs[0]);
  const std::vector<T> b = load<T>(task.inputs[1]);
  std::vector<T> products(task.output.size());
  for (int64_t line = 0; line < std::ssize(products) / columns; ++line) {
    const int64_t row = line % rows;
    const T* left = &a[line / rows * rows * depth];
    const T* right = &b[line / rows * depth * columns];
    for (int64_t k = 0; k < depth; ++k) {
      const T factor = left[spec.transpose_a ? k * rows + row : row * depth + k];
      for (int64_t j = 0; j < columns; ++j) {
        T& total = products[line * columns + j];
        total =
            plus(total, times(factor, right[spec.transpose_b ? j * depth + k : k * columns + j]));
      }
    }
  }
  store(products, task.output);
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

void convolve(const Task& task) {
  const Node& node = task.node;
  const auto& window = node.get<Window>();
  std::vector<double> output(task.output.size());
  const Shape& kernel =
      node.op == Op::ConvKernelGrad ? task.output.shape() : task.inputs[1].shape();
  const int64_t depth = kernel[2];
  const int64_t filters = kernel[3];
  const std::vector<double> a = load<double>(task.inputs[0]);
  const std::vector<double> b = load<double>(task.inputs[1]);
  for_each_tap(window, task.inputs[0].shape()[0],
               [&](int64_t input_pixel, int64_t output_pixel, int64_t tap) {
                 for (int64_t filter = 0; filter < filters; ++filter) {
                   const int64_t group = filter / (filters / window.groups);
                   for (int64_t channel = 0; channel < depth; ++channel) {
                     const int64_t x = (input_pixel * window.groups + group) * depth + channel;
                     const int64_t k = (tap * depth + channel) * filters + filter;
                     const int64_t y = output_pixel * filters + filter;
                     if (node.op == Op::Conv) output[y] += a[x] * b[k];
                     if (node.op == Op::ConvInputGrad) output[x] += a[y] * b[k];
                     if (node.op == Op::ConvKernelGrad) output[k] += a[x] * b[y];
                   }
                 }
               });
  store(output, task.output);
}

void pool(const Task& task) {
  const Node& node = task.node;
  const Shape& shape = task.output.shape();
  std::vector<std::vector<double>> inputs;
  for (const View& input : task.inputs) inputs.push_back(load<double>(input));
  const bool forward = node.op == Op::MaxPool;
  std::vector<double> output(shape.elements(), forward ? -INFINITY : 0);
  std::vector<bool> is_taken(inputs.back().size());
  const int64_t channels = shape[3];
  for_each_tap(node.get<Window>(), shape[0],
               [&](int64_t input_pixel, int64_t output_pixel, int64_t) {
                 for (int64_t channel = 0; channel < channels; ++channel) {
                   const int64_t x = input_pixel * channels + channel;
                   const int64_t y = output_pixel * channels + channel;
                   if (forward) {
                     output[y] = larger(output[y], inputs[0][x]);
                   } else if (!is_taken[y] && inputs[0][x] == inputs[1][y]) {
                     is_taken[y] = true;
                     output[x] += inputs[2][y];
                   }
                 }
               });
  store(output, task.output);
}

}  // namespace

bool compute_contraction(const Task& task) {
  const DType dtype = task.output.type.dtype;
  switch (task.node.op) {
    case Op::ReduceSum:
    case Op::ReduceMax: with_number_type(dtype, [&]<class T>(T) { reduce_axes<T>(task); }); break;
    case Op::CumSum: with_number_type(dtype, [&]<class T>(T) { add_up_along<T>(task); }); break;
    case Op::MatMul:
      with_number_type(dtype, [&]<class T>(T) { multiply_matrices<T>(task); });
      break;
    case Op::MaxPool:
    case Op::MaxPoolGrad: pool(task); break;
    case Op::Conv:
    case Op::ConvInputGrad:
    case Op::ConvKernelGrad: convolve(task); break;
    default: return false;
  }
  return true;
}

}  // namespace lockstep::reference
