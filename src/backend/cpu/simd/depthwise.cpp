#include "backend/cpu/simd/depthwise.h"

#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// Calls `action(vectors, first channel)` on runs of 4, 2 and 1 vectors, whose sums are
/// independent.
template <class Action>
HWY_INLINE void in_channel_runs(int64_t channels, const Action& action) {
  int64_t first = 0;
  for (; first + 3 * kLanes < channels; first += 4 * kLanes)
    action(std::integral_constant<int, 4>(), first);
  if (first + kLanes < channels) {
    action(std::integral_constant<int, 2>(), first);
    first += 2 * kLanes;
  }
  if (first < channels) action(std::integral_constant<int, 1>(), first);
}

void convolve_depthwise_row(const float* source, const float* weights,
                            std::span<const DepthwiseTap> rows, const DepthwiseTap* columns,
                            std::span<const int64_t> starts, int64_t channels, float* target) {
  for (size_t pixel = 0; pixel + 1 < starts.size(); ++pixel, target += channels) {
    const std::span taps(columns + starts[pixel], columns + starts[pixel + 1]);
    in_channel_runs(channels, [&](auto vectors, int64_t first) LOCKSTEP_INLINE_LAMBDA {
      constexpr int kVectors = decltype(vectors)::value;
      std::array<Floats, kVectors> sums;
      LOCKSTEP_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[v] = splat(0);
      for (const DepthwiseTap& row : rows) {
        for (const DepthwiseTap& column : taps) {
          const float* const x = source + row.source + column.source + first;
          const float* const w = weights + row.weights + column.weights + first;
          LOCKSTEP_UNROLL
          for (int v = 0; v < kVectors; ++v)
            sums[v] = hn::MulAdd(load(x + v * kLanes), load(w + v * kLanes), sums[v]);
        }
      }
      LOCKSTEP_UNROLL
      for (int v = 0; v < kVectors; ++v)
        store_up_to(channels - first - v * kLanes, sums[v], target + first + v * kLanes);
    });
  }
}

void correlate_depthwise_row(const float* x, int64_t x_step, const float* dy, int64_t count,
                             int64_t channels, float* totals) {
  in_channel_runs(channels, [&](auto vectors, int64_t first) LOCKSTEP_INLINE_LAMBDA {
    constexpr int kVectors = decltype(vectors)::value;
    std::array<Floats, kVectors> sums;
    LOCKSTEP_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[v] = splat(0);
    for (int64_t i = 0; i < count; ++i) {
      LOCKSTEP_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int64_t at = first + v * kLanes;
        sums[v] = hn::MulAdd(load(x + i * x_step + at), load(dy + i * channels + at), sums[v]);
      }
    }
    LOCKSTEP_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = first + v * kLanes;
      store_up_to(channels - at, hn::Add(sums[v], load(totals + at)), totals + at);
    }
  });
}

const DepthwiseOps* make_depthwise_ops() {
  static const DepthwiseOps ops = {convolve_depthwise_row, correlate_depthwise_row};
  return &ops;
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(make_depthwise_ops);

const DepthwiseOps& depthwise_ops() { return *HWY_DYNAMIC_DISPATCH(make_depthwise_ops)(); }

}  // namespace lockstep::cpu
#endif
