#include <cmath>
#include <map>
#include <numbers>

#include "ops/families.h"

namespace lockstep {
namespace {

using Filter = double (*)(double distance);

template <int kRadius>
double lanczos(double distance) {
  if (distance >= kRadius) return 0;
  const double angle = std::numbers::pi * distance;
  return distance < 1e-9 ? 1
                         : kRadius * std::sin(angle) * std::sin(angle / kRadius) / (angle * angle);
}

// Keys's cubic, with a = -0.5.
double cubic(double distance) {
  const double d = distance;
  if (d >= 2) return 0;
  return d < 1 ? 1 + d * d * (1.5 * d - 2.5) : 2 + d * (d * (2.5 - 0.5 * d) - 4);
}

Filter filter_named(const std::string& name) {
  if (name == "bilinear") return [](double distance) { return std::max(1 - distance, 0.0); };
  if (name == "bicubic") return cubic;
  if (name == "lanczos3") return lanczos<3>;
  require(name == "lanczos5",
          "the interpolation must be nearest, bilinear, bicubic, lanczos3 or lanczos5, got \"{}\"",
          name);
  return lanczos<5>;
}

/// (to, from). Each row adds up to 1, also where the filter reaches past the edge.
Array resizing_weights(int64_t from, int64_t to, const ResizeOptions& options) {
  const Filter filter = filter_named(options.interpolation);
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double width = options.antialias ? std::max(step, 1.0) : 1;
  Array weights = Array::uninitialized({to, from}, DType::Float64);
  for (int64_t i = 0; i < to; ++i) {
    double* const row = weights.data<double>() + i * from;
    const double centre = (static_cast<double>(i) + 0.5) * step - 0.5;
    double total = 0;
    for (int64_t k = 0; k < from; ++k)
      total += row[k] = filter(std::abs(centre - static_cast<double>(k)) / width);
    for (int64_t k = 0; k < from; ++k) row[k] /= total;
  }
  return weights;
}

Tensor resize_axis(const Tensor& images, int axis, int64_t size, const ResizeOptions& options) {
  const int64_t from = images.dim(axis);
  if (options.interpolation == "nearest") {
    std::vector<int32_t> sources;
    for (int64_t i = 0; i < size; ++i)
      sources.push_back(static_cast<int32_t>((2 * i + 1) * from / (2 * size)));
    return from == size ? images : gather(images, constant(Array(sources)), axis);
  }
  const Array weights = resizing_weights(from, size, options);
  Tensor x = as_float(images);
  if (from == size) return x;
  return einsum(axis == 1 ? "bhwc,nh->bnwc" : "bhwc,nw->bhnc", x,
                constant(weights.astype(x.dtype())));
}

/// A pixel that a position takes a share of, along one axis.
struct Neighbour {
  Tensor position;
  Tensor weight;
};

std::vector<Neighbour> neighbours_of(const Tensor& coordinates, const SampleOptions& options) {
  const Tensor at = cast(coordinates, accumulator_of(as_float(coordinates).dtype()));
  // Halves round away from zero, as in Keras.
  if (options.interpolation == "nearest")
    return {{cast(sign(at) * floor(abs(at) + 0.5), DType::Int32), ones({}, at.dtype())}};
  require(options.interpolation == "bilinear",
          "the interpolation must be nearest or bilinear, got \"{}\"", options.interpolation);
  const Tensor below = floor(at);
  return {{cast(below, DType::Int32), 1 - (at - below)},
          {cast(below + 1, DType::Int32), at - below}};
}

std::string pad_mode_for(const std::string& fill_mode) {
  static const std::map<std::string, std::string> modes = {{"constant", "edge"},
                                                           {"nearest", "edge"},
                                                           {"wrap", "wrap"},
                                                           {"reflect", "symmetric"},
                                                           {"mirror", "reflect"}};
  require(modes.contains(fill_mode),
          "the fill mode must be constant, nearest, wrap, reflect or mirror, got \"{}\"",
          fill_mode);
  return modes.at(fill_mode);
}

}  // namespace

Tensor resize_images(const Tensor& images, Size2 size, const ResizeOptions& options) {
  expect_images(Trace::type_of(images), kUnknown, kUnknown);
  require(std::min({size[0], size[1], images.dim(1), images.dim(2)}) > 0,
          "cannot resize images of shape {} to {} by {}", images.shape(), size[0], size[1]);
  return resize_axis(resize_axis(images, 1, size[0], options), 2, size[1], options);
}

Tensor sample_images(const Tensor& images, const Tensor& rows, const Tensor& columns,
                     const SampleOptions& options) {
  expect_images(Trace::type_of(images), kUnknown, kUnknown);
  const int64_t height = images.dim(1);
  const int64_t width = images.dim(2);
  const Shape shape = broadcast_shapes(rows.shape(), columns.shape());
  require(!shape.empty() && (shape[0] == 1 || shape[0] == images.dim(0)) && height * width > 0 &&
              std::in_range<int32_t>(height * width),
          "sample_images: positions of shape {} do not fit images of shape {}", shape,
          images.shape());
  const std::string mode = pad_mode_for(options.fill_mode);
  const Tensor pixels = reshape(as_float(images), {images.dim(0), height * width, images.dim(3)});
  Tensor total = zeros({}, pixels.dtype());
  for (const Neighbour& row : neighbours_of(rows, options)) {
    for (const Neighbour& column : neighbours_of(columns, options)) {
      const Tensor y = fold_positions(row.position, height, mode);
      const Tensor x = fold_positions(column.position, width, mode);
      Tensor seen = gather(pixels, broadcast_to(y * width + x, shape.with(0, images.dim(0))), 1, 1);
      if (options.fill_mode == "constant") {
        const Tensor is_inside = logical_and(equal(y, row.position), equal(x, column.position));
        seen = where(expand_dims(is_inside, -1), seen, options.fill_value);
      }
      total = total + seen * expand_dims(row.weight * column.weight, -1);
    }
  }
  return cast(total, pixels.dtype());
}

}  // namespace lockstep
