#pragma once

#include "core/fail.h"
#include "core/numbers.h"

namespace lockstep {

/// How a window slides along one axis of an image.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;

  /// Where a tap of a window falls. Outside [0, input) is padding.
  int64_t source(int64_t window, int64_t tap) const {
    return window * stride + tap * dilation - pad_before;
  }
  bool inside(int64_t position) const { return position >= 0 && position < input; }
  /// Negative where the last window ends before the input does.
  int64_t pad_after() const { return source(output - 1, size - 1) + 1 - input; }
};

struct Window {
  WindowAxis height;
  WindowAxis width;
  int64_t groups = 1;

  std::string describe() const {
    const WindowAxis& h = height;
    const WindowAxis& w = width;
    return text("{}x{} to {}x{}, size {}x{}, stride {}x{}, dilation {}x{}, pad {}x{}, groups {}",
                h.input, w.input, h.output, w.output, h.size, w.size, h.stride, w.stride,
                h.dilation, w.dilation, h.pad_before, w.pad_before, groups);
  }
};

/// Whether each channel has one filter of its own.
inline bool is_depthwise(const Window& window, const Shape& kernel) {
  return window.groups > 1 && kernel[2] == 1 && kernel[3] == window.groups;
}

}  // namespace lockstep
