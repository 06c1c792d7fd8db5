#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_max_pool(const Types& inputs, const Attributes& attributes) {
  const Type& x = expect_alike(inputs, 1);
  const auto& window = std::get<Window>(attributes);
  expect_floats(inputs);
  expect_images(x, window.height.input, window.width.input);
  require(window.height.dilation == 1 && window.width.dilation == 1, "pooling takes no dilation");
  return {{x.dtype, {x.shape[0], window.height.output, window.width.output, x.shape[3]}}};
}

Types infer_max_pool_grad(const Types& inputs, const Attributes& attributes) {
  expect_operands(inputs, 3);
  expect_type(expect_alike({inputs[1], inputs[2]}, 2),
              infer_max_pool({inputs[0]}, attributes).front());
  return {inputs[0]};
}

AxisRule pooling_axes(const Signature& s) { return all_axes_but(s, {1, 2}); }

// The op is linear in dy: each window takes back what its first largest value was given.
TensorList max_pool_grad_gradient(const Backward& b) {
  const auto& window = b.node.get<Window>();
  const Tensor is_inside = ones({1, b.x().dim(1), b.x().dim(2), 1}, DType::Bool);
  Tensor taken = zeros_like(b.inputs[2]);
  for (int64_t tap = window.height.size * window.width.size - 1; tap >= 0; --tap) {
    const auto seen = [&](const Tensor& images) {
      return tap_of(tap_of(images, 1, window.height, tap / window.width.size), 2, window.width,
                    tap % window.width.size);
    };
    taken =
        where(logical_and(seen(is_inside), equal(seen(b.x()), b.inputs[1])), seen(b.dy()), taken);
  }
  return {{}, {}, taken};
}

int64_t taps_inside(const WindowAxis& axis, int64_t window) {
  int64_t count = 0;
  for (int64_t tap = 0; tap < axis.size; ++tap)
    count += axis.inside(axis.source(window, tap)) ? 1 : 0;
  return count;
}

Window pooling_window(const Tensor& x, Size2 size, const WindowOptions& options) {
  expect_images(Trace::type_of(x), kUnknown, kUnknown);
  return make_window({x.dim(1), x.dim(2)}, size, options);
}

}  // namespace

std::vector<OpRules> pooling_rules() {
  return {
      {Op::MaxPool, "max_pool", infer_max_pool, pooling_axes,
       [](const Backward& b) -> TensorList {
         return {emit(Op::MaxPoolGrad, {b.x(), b.y(), b.dy()}, b.node.attributes)};
       }},
      {Op::MaxPoolGrad, "max_pool_grad", infer_max_pool_grad, pooling_axes, max_pool_grad_gradient},
  };
}

Tensor max_pool2d(const Tensor& x, Size2 size, const WindowOptions& options) {
  // Pooling first gives the same values and gradients, and leaves relu fewer elements.
  if (Trace::producer_of(x).op == Op::Relu)
    return relu(max_pool2d(Trace::operand_of(x, 0), size, options));
  return emit(Op::MaxPool, {as_float(x)}, pooling_window(x, size, options));
}

Tensor average_pool2d(const Tensor& x, Size2 size, const WindowOptions& options) {
  const Window window = pooling_window(x, size, options);
  const Tensor images = as_float(x);
  const Tensor sums =
      conv2d(images, full({size[0], size[1], 1, x.dim(3)}, 1, images.dtype()), options);
  if (options.padding == "valid") return sums / (size[0] * size[1]);
  const auto counts = [&](const WindowAxis& axis) {
    std::vector<float> taps;
    for (int64_t i = 0; i < axis.output; ++i)
      taps.push_back(static_cast<float>(taps_inside(axis, i)));
    return cast(constant(Array(taps)), images.dtype());
  };
  return sums /
         (reshape(counts(window.height), {-1, 1, 1}) * reshape(counts(window.width), {-1, 1}));
}

}  // namespace lockstep
