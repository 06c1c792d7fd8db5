#pragma once

#include <span>

#include "backend/cpu/simd/lookahead.h"

// The one micro-kernel behind matmuls, convolutions, their gradients and LSTMs.
namespace lockstep::cpu {

/// A stretch of the summed axis.
struct Segment {
  int64_t a;
  int64_t b;
  int64_t depth;
};

/// Where a product of bfloat16 leaves its result. It rounds the sum, and again after adding the
/// bias and the addend, as separate ops would.
struct RoundedResult {
  std::uint16_t* c = nullptr;
  const int64_t* rows = nullptr;
  /// Optional, and laid out like c.
  const std::uint16_t* addend = nullptr;
  /// Optional.
  const std::uint16_t* bias = nullptr;

  [[gnu::always_inline]] void prefetch(int64_t first_row, int64_t count, int64_t columns) const {
    for (int64_t m = first_row; m < first_row + count; ++m) {
      for (int64_t n = 0; n < columns; n += kCacheLine / sizeof *c) {
        prefetch_for_write(reinterpret_cast<const float*>(c), (rows[m] + n) / 2);
        if (addend != nullptr) __builtin_prefetch(addend + rows[m] + n);
      }
    }
  }
};

/// For each row m and column n, over all segments s and k below s.depth:
///
///     c[c_rows[m] + n] = sum of a[a_rows[m] + s.a + k * a_step] * b[s.b + k * b_step + n]
///
/// Tables of offsets let it read an image in place, with no copy into patches. In a product of
/// bfloat16, each word of a and of b holds two steps of the depth, and offsets count words.
struct Panel {
  const float* a = nullptr;
  const int64_t* a_rows = nullptr;
  int64_t a_step = 1;
  const float* b = nullptr;
  int64_t b_step = 0;
  std::span<const Segment> segments{};
  float* c = nullptr;
  const int64_t* c_rows = nullptr;
  int64_t rows = 0;
  /// At most PanelOps::width.
  int64_t columns = 0;
  /// Optional, and laid out like c. The sum starts from it and the bias.
  const float* addend = nullptr;
  /// Optional.
  const float* bias = nullptr;
  bool relu = false;
  /// Optional.
  Lookahead* ahead = nullptr;
  /// Optional, in a product of bfloat16. It takes the place of c.
  const RoundedResult* rounded = nullptr;
};

/// Every height of a register tile divides this.
inline constexpr int64_t kPanelRowMultiple = 24;

struct PanelOps {
  int64_t lanes;
  int64_t width;
  int64_t steps_in_round;
  void (*multiply)(const Panel& panel);
  /// Copies `depth` rows of `columns` to rows that lie `packed_step` apart, padded with zeros.
  /// Element (k, n) is at from[k * step + n], or at from[n * step + k] if `transposed`.
  void (*pack)(const void* from, int64_t step, bool transposed, int64_t depth, int64_t columns,
               float* packed, int64_t packed_step);

  /// The same for any number of columns, into panels that lie `words(depth) * width` apart.
  decltype(pack) pack_panels;
  /// As `pack`, of rows at any offsets. A negative one stands for zeros.
  void (*pack_gathered)(const void* from, std::span<const int64_t> rows, int64_t columns,
                        float* packed, int64_t packed_step) = nullptr;
  int64_t depth_in_word = 1;
  /// In bytes, of what is packed.
  int64_t element_size = sizeof(float);

  int64_t words(int64_t depth) const { return ceil_div(depth, depth_in_word); }
  const std::byte* element(const void* first, int64_t offset) const {
    return static_cast<const std::byte*>(first) + offset * element_size;
  }

  /// Packs panel number `panel` of a whole matrix into its place in `packed`.
  void pack_one_of(int64_t panel, const float* from, int64_t step, bool transposed, int64_t depth,
                   int64_t columns, float* packed) const {
    const int64_t first = panel * width;
    pack(from + first * (transposed ? step : 1), step, transposed, depth,
         std::min(width, columns - first), packed + panel * depth * packed_step(columns),
         packed_step(columns));
  }

  /// The height of a register tile, in rows of `columns`.
  int64_t tile_rows(int64_t columns) const { return columns > width - lanes ? 6 : 8; }
  /// About how often the inner loop runs for so many products, in rows of `columns`.
  int64_t rounds(int64_t products, int64_t columns) const {
    return products / std::min(width, columns) / tile_rows(columns) / steps_in_round;
  }
  /// The row length of the packed panels of a matrix with `columns`.
  int64_t packed_step(int64_t columns) const { return std::min(width, round_up(columns, lanes)); }
};

const PanelOps& panel_ops();
/// For products of bfloat16. Packing rounds an operand that is `stored` as float32.
const PanelOps& bfloat16_panel_ops(DType stored);

/// 0, step, 2 * step, ...
inline std::vector<int64_t> evenly_spaced(int64_t count, int64_t step) {
  std::vector<int64_t> offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * step;
  return offsets;
}

}  // namespace lockstep::cpu
