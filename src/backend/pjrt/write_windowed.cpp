#include <cmath>

#include "backend/pjrt/mlir_writer.h"
#include "core/fail.h"

namespace lockstep::pjrt {
namespace {

/// One spatial axis of a stablehlo.convolution.
struct ConvAxis {
  int64_t stride, pad_low, pad_high, input_dilation, kernel_dilation;
};

ConvAxis conv_axis(Op op, const WindowAxis& a) {
  if (op == Op::Conv) return {a.stride, a.pad_before, a.pad_after(), 1, a.dilation};
  if (op == Op::ConvKernelGrad) return {a.dilation, a.pad_before, a.pad_after(), 1, a.stride};
  return {1, (a.size - 1) * a.dilation - a.pad_before,
          a.input + a.pad_before - (a.output - 1) * a.stride - 1, a.stride, a.dilation};
}

/// Reversed in space, and with the input and output channels of each group exchanged.
MlirValue kernel_for_input_gradient(MlirWriter& out, const MlirValue& kernel, int64_t groups) {
  const Shape& s = kernel.type.shape;
  const MlirValue reversed =
      out.op(kernel.type, "\"stablehlo.reverse\"($) {dimensions = array<i64: 0, 1>}", {kernel});
  const MlirValue grouped = out.reshape(reversed, {s[0], s[1], s[2], groups, s[3] / groups});
  return out.reshape(out.transpose(grouped, {0, 1, 4, 3, 2}),
                     {s[0], s[1], s[3] / groups, groups * s[2]});
}

// Always in the forward pass's layout: inside a loop, XLA's CPU back end has a fast kernel for no
// other.
MlirValue write_convolution(MlirWriter& out, Op op, const Window& window, const MlirValues& inputs,
                            const Type& type) {
  constexpr std::string_view kLayout = "[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]";
  const ConvAxis h = conv_axis(op, window.height);
  const ConvAxis w = conv_axis(op, window.width);
  const bool groups_batch = op == Op::ConvKernelGrad;
  return out.op(
      type,
      text("stablehlo.convolution($) dim_numbers = {0}, window = {{stride = [{1}, {2}], pad = "
           "[[{3}, {4}], [{5}, {6}]], "
           "lhs_dilate = [{7}, {8}], rhs_dilate = [{9}, {10}]}} {{batch_group_count = {11} : i64, "
           "feature_group_count = {12} : i64, "
           "precision_config = [#stablehlo<precision {13}>, #stablehlo<precision {13}>]}}",
           kLayout, h.stride, w.stride, h.pad_low, h.pad_high, w.pad_low, w.pad_high,
           h.input_dilation, w.input_dilation, h.kernel_dilation, w.kernel_dilation,
           groups_batch ? window.groups : 1, groups_batch ? 1 : window.groups,
           out.precision_for(type.dtype)),
      inputs);
}

std::string pooling_attributes(const Window& window) {
  const auto& [h, w, groups] = window;
  return text(
      "{{padding = dense<[[0, 0], [{}, {}], [{}, {}], [0, 0]]> : tensor<4x2xi64>, "
      "window_dimensions = array<i64: 1, {}, {}, 1>, "
      "window_strides = array<i64: 1, {}, {}, 1>}}",
      h.pad_before, std::max<int64_t>(h.pad_after(), 0), w.pad_before,
      std::max<int64_t>(w.pad_after(), 0), h.size, w.size, h.stride, w.stride);
}

}  // namespace

MlirValue write_windowed(MlirWriter& out, const Node& node, const MlirValues& inputs,
                         const Type& type) {
  const auto& window = node.get<Window>();
  const DType dtype = type.dtype;
  if (node.op == Op::MaxPool) {
    return out.op(type,
                  text("\"stablehlo.reduce_window\"($) ({}) {}",
                       out.combiner("maximum", dtype, dtype), pooling_attributes(window)),
                  {inputs[0], out.scalar(-INFINITY, dtype)});
  }
  if (node.op == Op::Conv) return write_convolution(out, node.op, window, inputs, type);
  if (node.op == Op::ConvInputGrad) {
    const MlirValue kernel = kernel_for_input_gradient(out, inputs[1], window.groups);
    return write_convolution(out, node.op, window, {inputs[0], kernel}, type);
  }
  if (node.op == Op::ConvKernelGrad) {
    // The channels become the batch, and the rows of the batch are summed as channels are.
    const Shape& s = type.shape;
    const MlirValues turned = {out.transpose(inputs[0], {3, 1, 2, 0}),
                               out.transpose(inputs[1], {1, 2, 0, 3})};
    return out.transpose(
        write_convolution(out, node.op, window, turned, {dtype, {s[2], s[0], s[1], s[3]}}),
        {1, 2, 0, 3});
  }
  return out.op(type,
                text("\"stablehlo.select_and_scatter\"($) ({}, {}) {}",
                     out.combiner("compare GE,", dtype, DType::Bool),
                     out.combiner("add", dtype, dtype), pooling_attributes(window)),
                {inputs[0], inputs[2], out.scalar(0, dtype)});
}

}  // namespace lockstep::pjrt
