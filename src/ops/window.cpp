#include "ops/families.h"

namespace lockstep {
namespace {

WindowAxis make_window_axis(int axis, Size2 input, Size2 size, const WindowOptions& options) {
  WindowAxis window{.input = input[axis],
                    .size = size[axis],
                    .stride = options.strides[axis],
                    .dilation = options.dilation_rate[axis]};
  for (const int64_t value : {window.size, window.stride, window.dilation}) {
    require(value > 0 && value <= INT32_MAX,
            "window sizes, strides and dilations must be positive, got {}", value);
  }
  const int64_t reach = (window.size - 1) * window.dilation + 1;
  if (options.padding == "same") {
    window.output = ceil_div(window.input, window.stride);
    window.pad_before =
        std::max<int64_t>((window.output - 1) * window.stride + reach - window.input, 0) / 2;
  } else {
    require(options.padding == "valid", R"(padding must be "valid" or "same", got "{}")",
            options.padding);
    require(
        reach <= window.input,
        "a window that spans {} does not fit an axis of {}; use padding \"same\" or a larger input",
        reach, window.input);
    window.output = (window.input - reach) / window.stride + 1;
  }
  return window;
}

}  // namespace

Config Size2::to_config() const { return Config::list({front(), back()}); }

Size2 Size2::from_config(const Config& config) {
  if (config.is_number()) return config.integer();
  require(config.items().size() == 2, "expected one number or two, got {}", config);
  return {config.at(0).integer(), config.at(1).integer()};
}

Window make_window(Size2 input, Size2 size, const WindowOptions& options) {
  return {make_window_axis(0, input, size, options), make_window_axis(1, input, size, options)};
}

Tensor tap_of(const Tensor& x, int axis, const WindowAxis& window, int64_t tap) {
  const int64_t first = tap * window.dilation;
  return slice(pad(x, axis, window.pad_before, std::max<int64_t>(window.pad_after(), 0)), axis,
               first, first + (window.output - 1) * window.stride + 1, window.stride);
}

void expect_images(const Type& type, int64_t height, int64_t width) {
  const Shape expected{kUnknown, height, width, kUnknown};
  require(compatible(type.shape, expected),
          "expected (batch, height, width, channels) like {}, got {}", expected, type.shape);
}

}  // namespace lockstep
