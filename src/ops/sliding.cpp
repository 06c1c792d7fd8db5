#include "graph/autodiff.h"
#include "ops/families.h"

// Windows over one or three axes are made of those over two, which have the tuned kernels.
namespace lockstep {
namespace {

int spatial_rank(const Tensor& x, std::string_view function) {
  require(x.rank() >= 3 && x.rank() <= 5,
          "{}: expected a batch, 1 to 3 axes and channels, got shape {}", function, x.shape());
  return x.rank() - 2;
}

Shape for_each_axis(const Shape& given, const Shape& otherwise, std::string_view name) {
  if (given.empty()) return otherwise;
  if (given.size() == 1) return Shape(otherwise.size(), given[0]);
  require(given.size() == otherwise.size(), "{} needs 1 or {} numbers, got {}", name,
          otherwise.size(), given);
  return given;
}

struct Sliding {
  Sliding(const SlidingOptions& options, const Shape& default_strides)
      : strides(for_each_axis(options.strides, default_strides, "strides")),
        dilations(for_each_axis(options.dilation_rate, Shape(strides.size(), 1), "dilation_rate")),
        padding(options.padding) {}

  /// For the first axis as the height of images that are not slid along their width.
  WindowOptions first() const { return {{strides[0], 1}, padding, {dilations[0], 1}}; }
  /// For the last two axes; or for the only one, as the width of images of one row.
  WindowOptions last() const { return {last_two(strides), padding, last_two(dilations)}; }
  static Size2 last_two(const Shape& sizes) {
    return {sizes.rank() > 1 ? sizes.dim(-2) : 1, sizes.back()};
  }

  Shape strides, dilations;
  std::string padding;
};

/// Applies a function of images to the last two axes, or to the only one.
Tensor as_images(const Tensor& x, const std::function<Tensor(const Tensor&)>& function) {
  if (x.rank() == 3) return squeeze(function(expand_dims(x, 1)), 1);
  if (x.rank() == 4) return function(x);
  const Tensor images = function(reshape(x, Shape{x.dim(0) * x.dim(1)} + x.shape().axes(2, 5)));
  return reshape(images, x.shape().axes(0, 2) + images.shape().axes(1, 4));
}

using Pool2d = Tensor (*)(const Tensor&, Size2, const WindowOptions&);

Tensor pooled(Pool2d pool, const Tensor& x, const Shape& given_size,
              const SlidingOptions& options) {
  const int rank = spatial_rank(x, "pooling");
  require(!given_size.empty(), "pooling needs the size of its window");
  const Shape size = for_each_axis(given_size, Shape(rank, 1), "the window's size");
  const Sliding sliding(options, size);
  require(sliding.dilations == Shape(rank, 1), "pooling takes no dilation");
  Tensor planes = as_images(x, [&](const Tensor& images) {
    return pool(images, Sliding::last_two(size), sliding.last());
  });
  if (rank < 3) return planes;
  const Shape shape = planes.shape();
  const Tensor deep = pool(reshape(planes, {shape[0], shape[1], shape[2] * shape[3], shape[4]}),
                           {size[0], 1}, sliding.first());
  return reshape(deep, shape.with(1, deep.dim(1)));
}

}  // namespace

Tensor conv(const Tensor& x, const Tensor& kernel, const SlidingOptions& options) {
  const int rank = spatial_rank(x, "conv");
  require(kernel.rank() == x.rank(), "conv: shape {} does not fit a kernel of shape {}", x.shape(),
          kernel.shape());
  const Sliding sliding(options, Shape(rank, 1));
  const auto convolved = [&](const Tensor& planes, const Tensor& taps) {
    return as_images(planes,
                     [&](const Tensor& images) { return conv2d(images, taps, sliding.last()); });
  };
  if (rank < 3) return convolved(x, rank == 1 ? expand_dims(kernel, 0) : kernel);
  const WindowAxis depth = make_window({x.dim(1), 1}, {kernel.dim(0), 1}, sliding.first()).height;
  Tensor total;
  for (int64_t tap = 0; tap < depth.size; ++tap) {
    const Tensor part =
        convolved(tap_of(x, 1, depth, tap), squeeze(slice(kernel, 0, tap, tap + 1), 0));
    total = tap == 0 ? part : total + part;
  }
  return total;
}

Tensor conv_transpose(const Tensor& x, const Tensor& kernel, const SlidingOptions& options,
                      const Shape& size) {
  const int rank = spatial_rank(x, "conv_transpose");
  require(kernel.rank() == x.rank() && kernel.dim(-1) == x.dim(-1),
          "conv_transpose: shape {} does not fit a kernel of shape {}", x.shape(), kernel.shape());
  const Sliding sliding(options, Shape(rank, 1));
  Shape usual;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t reach = (kernel.dim(axis) - 1) * sliding.dilations[axis] + 1;
    const int64_t stride = sliding.strides[axis];
    usual.push_back(x.dim(axis + 1) * stride +
                    (options.padding == "valid" ? std::max<int64_t>(reach - stride, 0) : 0));
  }
  const DType dtype = promote(as_float(x).dtype(), kernel.dtype());
  const Tensor source = zeros(
      Shape{x.dim(0)} + for_each_axis(size, usual, "the size") + Shape{kernel.dim(-2)}, dtype);
  const auto forward = [&](const TensorList& images) {
    const Tensor y = conv(images[0], kernel, options);
    require(y.shape() == x.shape(), "conv_transpose: a convolution of {} gives {}, and not {}",
            source.shape(), y.shape(), x.shape());
    return TensorList{y};
  };
  return or_zeros(pull_back(forward, {source}, {cast(x, dtype)}, {true}).front(), source);
}

Tensor max_pool(const Tensor& x, const Shape& size, const SlidingOptions& options) {
  return pooled(max_pool2d, x, size, options);
}

Tensor average_pool(const Tensor& x, const Shape& size, const SlidingOptions& options) {
  return pooled(average_pool2d, x, size, options);
}

}  // namespace lockstep
