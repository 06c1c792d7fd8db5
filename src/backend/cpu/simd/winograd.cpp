#include "backend/cpu/simd/winograd.h"

#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/winograd_lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// Applies `kTransform` to the columns of a square and then to its rows. `column(j)` gives a
/// column, and `take_row(i, row)` gets the result.
template <int kFrom, int kTo, auto kTransform, class Column, class TakeRow>
HWY_INLINE void transform_square(Lookahead::Cursor cursor, const Column& column,
                                 const TakeRow& take_row) {
  std::array<Line<kFrom>, kTo> rows;
  LOCKSTEP_UNROLL
  for (int j = 0; j < kFrom; ++j) {
    cursor.fetch();
    const Line<kTo> line = kTransform(column(j));
    LOCKSTEP_UNROLL
    for (int i = 0; i < kTo; ++i) rows[i][j] = line[i];
  }
  LOCKSTEP_UNROLL
  for (int i = 0; i < kTo; ++i) {
    cursor.fetch();
    take_row(i, kTransform(rows[i]));
  }
}

template <int kCount>
HWY_INLINE Line<kCount> load_line(const float* from, int64_t step) {
  Line<kCount> line;
  LOCKSTEP_UNROLL
  for (int i = 0; i < kCount; ++i) line[i] = load(from + i * step);
  return line;
}

template <int kCount>
HWY_INLINE void store_line(const Line<kCount>& line, float* to, int64_t step) {
  LOCKSTEP_UNROLL
  for (int i = 0; i < kCount; ++i) store(line[i], to + i * step);
}

/// Goes through tiles without a division for each.
struct TileWalk {
  HWY_INLINE TileWalk(const TiledImages& shape, int64_t first)
      : across(first % shape.tiles_across),
        down(first / shape.tiles_across % shape.tiles_down),
        image(first / shape.tiles_across / shape.tiles_down) {}

  HWY_INLINE void advance(const TiledImages& shape) {
    if (++across < shape.tiles_across) return;
    across = 0;
    if (++down < shape.tiles_down) return;
    down = 0;
    ++image;
  }

  int64_t across, down, image;
};

/// Transforms squares of `kFrom` pixels a side, with zeros outside the image.
template <class Lines, int kFrom, auto kTransform>
void from_pixels(const TiledImages& given, TileRange tiles, const float* images, const float* zeros,
                 const Transformed& target, Lookahead* ahead) {
  constexpr int kSide = Lines::kOutputs + 2;
  const TiledImages shape = given;
  const int64_t step = target.position_step;
  TileWalk walk(shape, tiles.first);
  for (int64_t tile = 0; tile < tiles.count; ++tile, walk.advance(shape)) {
    const int64_t top = walk.down * Lines::kOutputs - shape.pad_top;
    const int64_t left = walk.across * Lines::kOutputs - shape.pad_left;
    // Each row starts at its first pixel inside the image, or else in `zeros`.
    std::array<const float*, kFrom> bases;

    LOCKSTEP_UNROLL
    for (int i = 0; i < kFrom; ++i) {
      const bool inside = static_cast<uint64_t>(top + i) < static_cast<uint64_t>(shape.height);
      const int64_t start =
          ((walk.image * shape.height + top + i) * shape.width + std::max<int64_t>(left, 0)) *
          shape.pixel_step;
      bases[i] = inside ? images + start : zeros;
    }
    float* to = target.data + tile * kLanes;
    for (int64_t channel = 0; channel < shape.channels;
         channel += kLanes, to += target.block_step) {
      transform_square<kFrom, kSide, kTransform>(
          Lookahead::take(ahead, kFrom + kSide, to),
          [&](int j) LOCKSTEP_INLINE_LAMBDA {
            Line<kFrom> line;
            const bool inside =
                static_cast<uint64_t>(left + j) < static_cast<uint64_t>(shape.width);
            const int64_t offset = (j + std::min<int64_t>(left, 0)) * shape.pixel_step + channel;
            LOCKSTEP_UNROLL
            for (int i = 0; i < kFrom; ++i) line[i] = splat(0);
            if (!inside) return line;
            LOCKSTEP_UNROLL
            for (int i = 0; i < kFrom; ++i) line[i] = load(bases[i] + offset);
            return line;
          },
          [&](int i, const Line<kSide>& row)
              LOCKSTEP_INLINE_LAMBDA { store_line<kSide>(row, to + i * (kSide * step), step); });
    }
  }
}

template <class Lines>
void to_pixels(const TiledImages& given, TileRange tiles, const Transformed& source,
               const WinogradEpilogue& given_epilogue, float* images, Lookahead* ahead) {
  constexpr int kOutputs = Lines::kOutputs;
  constexpr int kSide = kOutputs + 2;
  const TiledImages shape = given;
  const WinogradEpilogue epilogue = given_epilogue;
  const int64_t step = source.position_step;
  TileWalk walk(shape, tiles.first);
  for (int64_t tile = 0; tile < tiles.count; ++tile, walk.advance(shape)) {
    const int64_t top = walk.down * kOutputs;
    const int64_t left = walk.across * kOutputs;
    const int64_t corner =
        ((walk.image * shape.height + top) * shape.width + left) * shape.pixel_step;
    const float* from = source.data + tile * kLanes;
    for (int64_t channel = 0; channel < shape.channels;
         channel += kLanes, from += source.block_step) {
      const Floats bias = epilogue.bias != nullptr ? load(epilogue.bias + channel) : splat(0);
      transform_square<kSide, kOutputs, Lines::to_outputs>(
          Lookahead::take(ahead, kSide + kOutputs, from),
          [&](int j)
              LOCKSTEP_INLINE_LAMBDA { return load_line<kSide>(from + j * step, kSide * step); },
          [&](int i, const Line<kOutputs>& row) LOCKSTEP_INLINE_LAMBDA {
            if (top + i >= shape.height) return;
            LOCKSTEP_UNROLL
            for (int j = 0; j < kOutputs; ++j) {
              if (left + j >= shape.width) break;
              const int64_t at = corner + (i * shape.width + j) * shape.pixel_step + channel;
              Floats value = hn::Add(row[j], bias);
              if (epilogue.addend != nullptr) value = hn::Add(value, load(epilogue.addend + at));
              store_up_to(shape.channels - channel, epilogue.relu ? rectify(value) : value,
                          images + at);
            }
          });
    }
  }
}

template <class Lines>
void from_kernel(const float* taps, int64_t channels, float* block, int64_t step) {
  constexpr int kSide = Lines::kOutputs + 2;
  const int64_t tap_step = channels * kLanes;
  for (int64_t at = 0; at < tap_step; at += kLanes) {
    transform_square<3, kSide, Lines::from_kernel>(
        Lookahead::take(nullptr, 0, taps),
        [&](int j)
            LOCKSTEP_INLINE_LAMBDA { return load_line<3>(taps + j * tap_step + at, 3 * tap_step); },
        [&](int i, const Line<kSide>& row) LOCKSTEP_INLINE_LAMBDA {
          store_line<kSide>(row, block + i * (kSide * step) + at, step);
        });
  }
}

template <class Lines>
void to_kernel(const Transformed& kernel, const TiledImages& source, const TiledImages& target,
               float* gradient) {
  const int64_t channels = source.channels;
  const int64_t filters = target.channels;
  const int64_t channel_step = target.pixel_step;
  const int64_t tap_step = source.pixel_step * channel_step;
  constexpr int kSide = Lines::kOutputs + 2;
  const int64_t step = kernel.position_step;
  for (int64_t filter = 0; filter < filters; filter += kLanes) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float* const from =
          kernel.data + filter / kLanes * kernel.block_step + channel * kLanes;
      transform_square<kSide, 3, Lines::to_kernel>(
          Lookahead::take(nullptr, 0, from),
          [&](int j)
              LOCKSTEP_INLINE_LAMBDA { return load_line<kSide>(from + j * step, kSide * step); },
          [&](int i, const Line<3>& row) LOCKSTEP_INLINE_LAMBDA {
            LOCKSTEP_UNROLL
            for (int j = 0; j < 3; ++j)
              store_up_to(filters - filter, row[j],
                          gradient + (3 * i + j) * tap_step + channel * channel_step + filter);
          });
    }
  }
}

/// c[v][m] = sum over k of a(m, k) * b[v][k], where b and c are vectors in blocks.
struct BlockProduct {
  const float* a;
  int64_t a_block_step;
  const float* b;
  int64_t b_block_step;
  float* c;
  int64_t c_block_step;
  int64_t depth;
  bool accumulate;
  Lookahead* ahead;
};

/// The lanes of `a` run along k if `kAlongDepth`, else along m. Either way its offsets are
/// constants.
template <int kRows, int kVectors, bool kAlongDepth>
HWY_INLINE void multiply_blocks(const BlockProduct& p, const float* a, const float* b, float* c) {
  std::array<Line<kVectors>, kRows> sums;
  LOCKSTEP_UNROLL
  for (int m = 0; m < kRows; ++m) {
    LOCKSTEP_UNROLL
    for (int v = 0; v < kVectors; ++v)
      sums[m][v] =
          !kAlongDepth && p.accumulate ? load(c + v * p.c_block_step + m * kLanes) : splat(0);
  }
  Lookahead::Cursor cursor = Lookahead::take(p.ahead, p.depth, b);
  for (int64_t left = p.depth; left > 0; left -= kAlongDepth ? kLanes : left) {
    const int64_t count = kAlongDepth ? std::min(left, kLanes) : left;
    for (int64_t k = 0; k < count; ++k, b += kLanes) {
      cursor.fetch();
      const Line<kVectors> right = load_line<kVectors>(b, p.b_block_step);
      LOCKSTEP_UNROLL
      for (int m = 0; m < kRows; ++m) {
        const Floats factor = splat(kAlongDepth ? a[m * kLanes + k] : a[k * kLanes + m]);
        LOCKSTEP_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[m][v] = hn::MulAdd(factor, right[v], sums[m][v]);
      }
    }
    if (kAlongDepth) a += p.a_block_step;
  }
  LOCKSTEP_UNROLL
  for (int m = 0; m < kRows; ++m) store_line<kVectors>(sums[m], c + m * kLanes, p.c_block_step);
}

template <int kRows, int kVectors, bool kAlongDepth>
HWY_NOINLINE void multiply_block_rows(const BlockProduct& given, int64_t row, int64_t rows) {
  const BlockProduct p = given;
  for (; row + kRows <= rows; row += kRows) {
    const int64_t start = kAlongDepth ? row * kLanes : row / kLanes * p.a_block_step + row % kLanes;
    multiply_blocks<kRows, kVectors, kAlongDepth>(p, p.a + start, p.b, p.c + row * kLanes);
  }
  if constexpr (kRows > kWinogradRows) {
    if (row < rows) multiply_block_rows<kRows / 2, kVectors, kAlongDepth>(p, row, rows);
  }
}

constexpr int kMostBlocks = kRegisters == 32 ? 4 : 3;

/// Half the registers hold sums. Rows that run along the lanes cannot leave their block.
constexpr int block_height(int vectors) {
  const int most = std::max<int>(kLanes, kWinogradRows);
  return std::max<int>(vectors > 2 ? 0 : most / vectors, kWinogradRows);
}

template <bool kAlongDepth, int kVectors = kMostBlocks>
HWY_INLINE void multiply_some_blocks(const BlockProduct& p, int64_t vectors, int64_t rows) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors)
      return multiply_some_blocks<kAlongDepth, kVectors - 1>(p, vectors, rows);
  }
  multiply_block_rows<block_height(kVectors), kVectors, kAlongDepth>(p, 0, rows);
}

template <bool kAlongDepth>
void multiply_positions(int positions, const Transformed& a, const Transformed& b,
                        const Transformed& c, int64_t rows, int64_t depth, int64_t columns,
                        bool accumulate, Lookahead* ahead) {
  const int64_t blocks = ceil_div(columns, kLanes);
  const int64_t width = ceil_div(blocks, ceil_div(blocks, kMostBlocks));
  for (int position = 0; position < positions; ++position) {
    for (int64_t block = 0; block < blocks; block += width) {
      multiply_some_blocks<kAlongDepth>(
          {a.data + position * a.position_step, a.block_step,
           b.data + position * b.position_step + block * b.block_step, b.block_step,
           c.data + position * c.position_step + block * c.block_step, c.block_step, depth,
           accumulate, ahead},
          std::min(width, blocks - block), round_up(rows, kWinogradRows));
    }
  }
}

template <int kSide>
void multiply_tiles(const Transformed& inputs, const Transformed& kernel, int64_t tiles,
                    int64_t channels, int64_t filters, const Transformed& outputs,
                    Lookahead* ahead) {
  multiply_positions<true>(kSide * kSide, inputs, kernel, outputs, tiles, channels, filters, false,
                           ahead);
}

template <int kSide>
void correlate_tiles(const Transformed& inputs, const Transformed& outputs, int64_t tiles,
                     int64_t channels, int64_t filters, bool accumulate, const Transformed& kernel,
                     Lookahead* ahead) {
  multiply_positions<false>(kSide * kSide, inputs, outputs, kernel, channels, tiles, filters,
                            accumulate, ahead);
}

template <class Lines>
constexpr WinogradOps winograd_ops_of() {
  constexpr int kSide = Lines::kOutputs + 2;
  return {kLanes,
          from_kernel<Lines>,
          from_pixels<Lines, kSide, Lines::from_inputs>,
          multiply_tiles<kSide>,
          to_pixels<Lines>,
          from_pixels<Lines, Lines::kOutputs, Lines::from_outputs>,
          correlate_tiles<kSide>,
          to_kernel<Lines>};
}

const WinogradOps* make_winograd_ops([[maybe_unused]] int tile) {
  if constexpr (kLanes < kWinogradRows) {
    return nullptr;
  } else {
    static constexpr std::array kOps = {winograd_ops_of<TwoOutputs>(),
                                        winograd_ops_of<FourOutputs>()};
    return &kOps[tile == 2 ? 0 : 1];
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(make_winograd_ops);

const WinogradOps* winograd_ops(int tile) { return HWY_DYNAMIC_DISPATCH(make_winograd_ops)(tile); }

}  // namespace lockstep::cpu
#endif
