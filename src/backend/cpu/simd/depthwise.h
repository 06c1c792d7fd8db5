#pragma once

#include <span>

#include "core/numbers.h"

// The inner loops of convolutions that give each channel a filter of its own.
namespace lockstep::cpu {

/// Offsets, in floats, of a pixel of the source and of its weights.
struct DepthwiseTap {
  int64_t source;
  int64_t weights;
};

struct DepthwiseOps {
  /// Fills a row of pixels. Pixel i sums over `rows` and over the taps from `columns[starts[i]]` up
  /// to `columns[starts[i + 1]]`, whose offsets add.
  void (*convolve_row)(const float* source, const float* weights,
                       std::span<const DepthwiseTap> rows, const DepthwiseTap* columns,
                       std::span<const int64_t> starts, int64_t channels, float* target);
  /// Adds the products of `count` pixels of x, which lie `x_step` apart, with adjacent ones of dy.
  void (*correlate_row)(const float* x, int64_t x_step, const float* dy, int64_t count,
                        int64_t channels, float* sums);
};

const DepthwiseOps& depthwise_ops();

}  // namespace lockstep::cpu
