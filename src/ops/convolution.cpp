#include "ops/families.h"

namespace lockstep {
namespace {

void expect_kernel(const Shape& kernel, const Window& window) {
  require(compatible(kernel, {window.height.size, window.width.size, kUnknown, kUnknown}) &&
              kernel[3] % window.groups == 0,
          "a kernel of shape {} does not fit a window of {}", kernel, describe(window));
}

const Window& checked_window(const Types& inputs, const Attributes& attributes) {
  expect_operands(inputs, 2);
  expect_floats(inputs);
  return std::get<Window>(attributes);
}

Types infer_conv(const Types& inputs, const Attributes& attributes) {
  const Window& window = checked_window(inputs, attributes);
  const Shape& x = inputs[0].shape;
  const Shape& kernel = inputs[1].shape;
  expect_images(inputs[0], window.height.input, window.width.input);
  expect_kernel(kernel, window);
  require(x[3] == kernel[2] * window.groups, "the channels of {} do not fit a kernel of {}", x,
          kernel);
  return {{inputs[0].dtype, {x[0], window.height.output, window.width.output, kernel[3]}}};
}

Types infer_conv_input_grad(const Types& inputs, const Attributes& attributes) {
  const Window& window = checked_window(inputs, attributes);
  const Shape& dy = inputs[0].shape;
  const Shape& kernel = inputs[1].shape;
  expect_images(inputs[0], window.height.output, window.width.output);
  expect_kernel(kernel, window);
  require(dy[3] == kernel[3], "the channels of {} do not fit a kernel of {}", dy, kernel);
  return {{inputs[0].dtype,
           {dy[0], window.height.input, window.width.input, kernel[2] * window.groups}}};
}

Types infer_conv_kernel_grad(const Types& inputs, const Attributes& attributes) {
  const Window& window = checked_window(inputs, attributes);
  const Shape& x = inputs[0].shape;
  const Shape& dy = inputs[1].shape;
  expect_images(inputs[0], window.height.input, window.width.input);
  expect_images(inputs[1], window.height.output, window.width.output);
  require(x[0] == dy[0], "the batches of {} and {} differ", x, dy);
  return {{inputs[0].dtype, {window.height.size, window.width.size, x[3] / window.groups, dy[3]}}};
}

/// The batch, the channels and the filters. `kFaces` says what the two operands and the
/// output are: 0 for x, 1 for the kernel and 2 for y.
template <int... kFaces>
AxisRule convolution_axes(const Signature& s) {
  constexpr std::array kRoles = {kFaces...};
  const auto shared = [&](const std::array<int, 3>& axes) {
    return SharedAxis{{axes[kRoles[0]], axes[kRoles[1]]}, {axes[kRoles[2]]}};
  };
  if (s.get<Window>().groups > 1) return {shared({0, kNoAxis, 0})};
  return {shared({0, kNoAxis, 0}), shared({3, 2, kNoAxis}), shared({kNoAxis, 3, 3})};
}

}  // namespace

std::vector<OpRules> convolution_rules() {
  // The three ops are the faces of one trilinear form, so each one's gradients are the other two.
  return {
      {Op::Conv, "conv", infer_conv, convolution_axes<0, 1, 2>,
       [](const Backward& b) -> TensorList {
         return {emit(Op::ConvInputGrad, {b.dy(), b.inputs[1]}, b.node.attributes),
                 emit(Op::ConvKernelGrad, {b.inputs[0], b.dy()}, b.node.attributes)};
       }},
      {Op::ConvInputGrad, "conv_input_grad", infer_conv_input_grad, convolution_axes<2, 1, 0>,
       [](const Backward& b) -> TensorList {
         return {emit(Op::Conv, {b.dy(), b.inputs[1]}, b.node.attributes),
                 emit(Op::ConvKernelGrad, {b.dy(), b.inputs[0]}, b.node.attributes)};
       }},
      {Op::ConvKernelGrad, "conv_kernel_grad", infer_conv_kernel_grad, convolution_axes<0, 2, 1>,
       [](const Backward& b) -> TensorList {
         return {emit(Op::ConvInputGrad, {b.inputs[1], b.dy()}, b.node.attributes),
                 emit(Op::Conv, {b.inputs[0], b.dy()}, b.node.attributes)};
       }},
  };
}

Tensor conv2d(const Tensor& x, const Tensor& kernel, const WindowOptions& options) {
  require(x.rank() == 4 && kernel.rank() == 4 && kernel.dim(2) > 0 && x.dim(3) > 0 &&
              x.dim(3) % kernel.dim(2) == 0,
          "conv2d: images of shape {} do not fit a kernel of shape {}", x.shape(), kernel.shape());
  Window window = make_window({x.dim(1), x.dim(2)}, {kernel.dim(0), kernel.dim(1)}, options);
  window.groups = x.dim(3) / kernel.dim(2);
  const DType dtype = promote(as_float(x).dtype(), kernel.dtype());
  return emit(Op::Conv, {cast(x, dtype), cast(kernel, dtype)}, window);
}

Tensor conv2d_transpose(const Tensor& x, const Tensor& kernel, Size2 size,
                        const WindowOptions& options) {
  const DType dtype = promote(as_float(x).dtype(), kernel.dtype());
  return emit(Op::ConvInputGrad, {cast(x, dtype), cast(kernel, dtype)},
              make_window(size, {kernel.dim(0), kernel.dim(1)}, options));
}

}  // namespace lockstep
