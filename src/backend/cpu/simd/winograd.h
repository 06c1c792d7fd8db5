#pragma once

#include "backend/cpu/simd/lookahead.h"

// Winograd's 3x3 convolution: a tile of m by m outputs takes (m + 2)^2 products instead of 9 m^2.
//
// Transformed values lie as [position in the tile][block of channels][row][lane], where a row is a
// tile or an input channel. The sum over channels is then one small matrix product per position.
namespace lockstep::cpu {

/// Images, and how tiles lie on them.
struct TiledImages {
  int64_t height, width, channels;
  /// More than `channels`, where these are only some of the images' own.
  int64_t pixel_step;
  int64_t tiles_down, tiles_across;
  /// The first tile starts so far outside the image.
  int64_t pad_top = 0, pad_left = 0;
};

/// Counted through image after image.
struct TileRange {
  int64_t first, count;
};

/// Transformed values. The number of rows is a multiple of kWinogradRows.
struct Transformed {
  float* data;
  int64_t block_step, position_step;
};

inline constexpr int64_t kWinogradRows = 4;

struct WinogradEpilogue {
  const float* bias = nullptr;
  const float* addend = nullptr;
  bool relu = false;
};

struct WinogradOps {
  int64_t lanes;
  /// One block of filters, from taps that lie as [tap][channel][lane].
  void (*from_kernel)(const float* taps, int64_t channels, float* block, int64_t position_step);
  /// `zeros` holds six pixels.
  void (*from_inputs)(const TiledImages& shape, TileRange tiles, const float* images,
                      const float* zeros, const Transformed& inputs, Lookahead* ahead);
  void (*multiply)(const Transformed& inputs, const Transformed& kernel, int64_t tiles,
                   int64_t channels, int64_t filters, const Transformed& outputs, Lookahead* ahead);
  void (*to_outputs)(const TiledImages& shape, TileRange tiles, const Transformed& outputs,
                     const WinogradEpilogue& epilogue, float* images, Lookahead* ahead);

  // The kernel's gradient: the adjoints of the steps above.
  void (*from_outputs)(const TiledImages& shape, TileRange tiles, const float* images,
                       const float* zeros, const Transformed& outputs, Lookahead* ahead);
  void (*correlate)(const Transformed& inputs, const Transformed& outputs, int64_t tiles,
                    int64_t channels, int64_t filters, bool accumulate, const Transformed& kernel,
                    Lookahead* ahead);
  void (*to_kernel)(const Transformed& kernel, const TiledImages& source, const TiledImages& target,
                    float* gradient);
};

/// For tiles of 2 or 4 outputs a side. Null on a processor without vectors.
const WinogradOps* winograd_ops(int tile);

}  // namespace lockstep::cpu
