#pragma once

#include <array>
#include <string>

#include "lockstep/config.h"
#include "lockstep/ops/arrays.h"

namespace lockstep {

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

// Images are (batch, height, width, channels).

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

// The same over 1, 2 or 3 axes between the batch and the channels.

/// Each list has a number for each of those axes, or one for all.
struct SlidingOptions {
  /// None means 1, or for pooling the window's size.
  Shape strides{};
  std::string padding = "valid";  ///< Or "same".
  Shape dilation_rate{};
};

Tensor conv(const Tensor& x, const Tensor& kernel, const SlidingOptions& options = {});
/// No `size` means Keras's: the stride times that of x, and with "valid" what the kernel adds.
Tensor conv_transpose(const Tensor& x, const Tensor& kernel, const SlidingOptions& options = {},
                      const Shape& size = {});
Tensor max_pool(const Tensor& x, const Shape& size, const SlidingOptions& options = {});
Tensor average_pool(const Tensor& x, const Shape& size, const SlidingOptions& options = {});

struct ResizeOptions {
  /// Or "nearest", "bicubic", "lanczos3" or "lanczos5".
  std::string interpolation = "bilinear";
  /// Whether shrinking averages over all the pixels that it merges.
  bool antialias = false;
};
/// Pixels are squares with their value at the centre. Only "nearest" keeps an integer dtype.
Tensor resize_images(const Tensor& images, Size2 size, const ResizeOptions& options = {});

struct SampleOptions {
  std::string interpolation = "bilinear";  ///< Or "nearest".
  /// What lies outside: "constant", "nearest", "wrap", "reflect", which repeats the edge, or
  /// "mirror", which does not.
  std::string fill_mode = "constant";
  double fill_value = 0;
};
/// Each image at positions of its own. `rows` and `columns` are (batch, ...), in pixels, and the
/// result is (batch, ..., channels).
Tensor sample_images(const Tensor& images, const Tensor& rows, const Tensor& columns,
                     const SampleOptions& options = {});

}  // namespace lockstep
