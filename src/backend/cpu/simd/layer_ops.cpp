#include "backend/cpu/simd/layer_ops.h"

#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/layer_ops.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// The input positions that one window covers along an axis.
struct Covered {
  HWY_INLINE Covered(const WindowAxis& axis, int64_t window)
      : first(std::max<int64_t>(axis.source(window, 0), 0)),
        end(std::min(axis.source(window, axis.size), axis.input)) {}

  int64_t first;
  int64_t end;
};

void pool_image(const Window& window, int64_t channels, const float* x, float* y) {
  const WindowAxis height = window.height;
  const WindowAxis width = window.width;
  for (int64_t row = 0; row < height.output; ++row) {
    const Covered rows(height, row);
    for (int64_t column = 0; column < width.output; ++column, y += channels) {
      const Covered columns(width, column);
      for (int64_t c = 0; c < channels; c += kLanes) {
        Floats best = splat(-INFINITY);
        for (int64_t i = rows.first; i < rows.end; ++i) {
          for (int64_t j = columns.first; j < columns.end; ++j)
            best = larger(load(x + (i * width.input + j) * channels + c), best);
        }
        store_up_to(channels - c, best, y + c);
      }
    }
  }
}

void unpool_image(const Window& window, int64_t channels, const float* x, const float* y,
                  const float* dy, float* dx) {
  const WindowAxis height = window.height;
  const WindowAxis width = window.width;
  std::fill_n(dx, height.input * width.input * channels, 0.0F);
  for (int64_t row = 0; row < height.output; ++row) {
    const Covered rows(height, row);
    for (int64_t column = 0; column < width.output; ++column, y += channels, dy += channels) {
      const Covered columns(width, column);
      for (int64_t c = 0; c < channels; c += kLanes) {
        const Floats best = load(y + c);
        Floats unclaimed = load(dy + c);
        for (int64_t i = rows.first; i < rows.end; ++i) {
          for (int64_t j = columns.first; j < columns.end; ++j) {
            const int64_t at = (i * width.input + j) * channels + c;
            const auto wins = hn::Eq(load(x + at), best);
            store_up_to(channels - c, hn::Add(load(dx + at), hn::IfThenElseZero(wins, unclaimed)),
                        dx + at);
            unclaimed = hn::IfThenZeroElse(wins, unclaimed);
          }
        }
      }
    }
  }
}

HWY_INLINE bool is_masked(const LstmRows& step, int64_t row) {
  return step.mask != nullptr && step.mask[row * step.time] == 0;
}

/// With e = expm1, sigmoid(z) is 1 / (e(-z) + 2) and tanh(z) is e(2z) / (e(2z) + 2). So one vector
/// can serve both kinds of gate, and few units waste few lanes.
HWY_INLINE void activate_gates(const LstmRows& step, float* gates) {
  const int64_t width = 4 * step.units;
  const int64_t row_step = step.time * width;
  for (int64_t i = 0; i < width; i += kLanes) {
    const auto before = [&](int64_t end) {
      return hn::FirstN(kFloats, std::clamp<int64_t>(end - i, 0, kLanes));
    };
    const auto is_tanh = hn::AndNot(before(2 * step.units), before(3 * step.units));
    const Floats factor = hn::IfThenElse(is_tanh, splat(2), splat(-1));
    for (int64_t row = 0, rows = step.rows; row < rows; ++row) {
      float* const z = gates + row * row_step + i;
      const Floats grown = small_expm1(limit(hn::Mul(load(z), factor), -80, 80));
      store_up_to(width - i,
                  hn::Div(hn::IfThenElse(is_tanh, grown, splat(1)), hn::Add(grown, splat(2))), z);
    }
  }
}

void lstm_step(const LstmRows& given, float* gates, float* sequence, float* h_before,
               float* c_before) {
  const LstmRows step = given;
  const int64_t units = step.units;
  activate_gates(step, gates);
  for (int64_t row = 0; row < step.rows; ++row) {
    const int64_t at = row * step.time * units;
    const float* const z = gates + 4 * at;
    for (int64_t u = 0; u < units; u += kLanes) {
      const int64_t count = units - u;
      Floats h = load(step.h + row * step.state_step + u);
      Floats c = load(step.c + row * step.state_step + u);
      store_up_to(count, h, h_before + at + u);
      store_up_to(count, c, c_before + at + u);
      if (!is_masked(step, row)) {
        c = hn::MulAdd(load(z + units + u), c, hn::Mul(load(z + u), load(z + 2 * units + u)));
        h = hn::Mul(load(z + 3 * units + u), hyperbolic_tangent(c));
      }
      store_up_to(count, h, sequence + at + u);
      store(h, step.h + row * step.state_step + u);
      store(c, step.c + row * step.state_step + u);
    }
  }
}

HWY_INLINE Floats sigmoid_slope(Floats y) { return hn::NegMulAdd(y, y, y); }
HWY_INLINE Floats tanh_slope(Floats y) { return hn::NegMulAdd(y, y, splat(1)); }

void lstm_step_back(const LstmRows& given, const float* gates, const float* c_before,
                    const float* d_sequence, float* dz) {
  const LstmRows step = given;
  const int64_t units = step.units;
  for (int64_t row = 0; row < step.rows; ++row) {
    const int64_t at = row * step.time * units;
    for (int64_t u = 0; u < units; u += kLanes) {
      const int64_t count = units - u;
      Floats dh = load(step.h + row * step.state_step + u);
      Floats dc = load(step.c + row * step.state_step + u);
      if (d_sequence != nullptr) dh = hn::Add(dh, load(d_sequence + at + u));
      std::array parts = {splat(0), splat(0), splat(0), splat(0)};
      if (!is_masked(step, row)) {
        const float* const z = gates + 4 * at + u;
        const Floats i = load(z);
        const Floats f = load(z + units);
        const Floats g = load(z + 2 * units);
        const Floats o = load(z + 3 * units);
        const Floats c = load(c_before + at + u);
        const Floats squashed = hyperbolic_tangent(hn::MulAdd(f, c, hn::Mul(i, g)));
        dc = hn::MulAdd(hn::Mul(dh, o), tanh_slope(squashed), dc);
        parts = {hn::Mul(hn::Mul(dc, g), sigmoid_slope(i)),
                 hn::Mul(hn::Mul(dc, c), sigmoid_slope(f)), hn::Mul(hn::Mul(dc, i), tanh_slope(g)),
                 hn::Mul(hn::Mul(dh, squashed), sigmoid_slope(o))};
        dc = hn::Mul(dc, f);
        dh = splat(0);
      }
#pragma GCC unroll 4
      for (int gate = 0; gate < 4; ++gate)
        store_up_to(count, parts[gate], dz + 4 * at + gate * units + u);
      store(dh, step.h + row * step.state_step + u);
      store(dc, step.c + row * step.state_step + u);
    }
  }
}

const LayerOps* make_layer_ops() {
  static const LayerOps ops = {pool_image, unpool_image, lstm_step, lstm_step_back};
  return &ops;
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(make_layer_ops);

const LayerOps& layer_ops() { return *HWY_DYNAMIC_DISPATCH(make_layer_ops)(); }

}  // namespace lockstep::cpu
#endif
