#include "backend/cpu/simd/layer_ops.h"

#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/layer_ops.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/lstm_cell-inl.h"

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

/// The commonest pooling needs no bounds, and touches each input once.
HWY_INLINE bool halves(const Window& window) {
  const auto halves_axis = [](const WindowAxis& axis) {
    return axis.size == 2 && axis.stride == 2 && axis.pad_before == 0 && axis.pad_after() <= 0;
  };
  return halves_axis(window.height) && halves_axis(window.width);
}

/// Calls `action(corners, place in the output, lanes that count)` for each vector of each window.
template <class Action>
HWY_INLINE void for_each_square(const Window& window, int64_t channels, Band band,
                                const Action& action) {
  const int64_t down = window.width.input * channels;
  const int64_t columns = window.width.output;
  for (int64_t row = band.first; row < band.end; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t c = 0; c < channels; c += kLanes) {
        const int64_t at = 2 * (row * down + column * channels) + c;
        action(std::array{at, at + channels, at + down, at + down + channels},
               (row * columns + column) * channels + c, channels - c);
      }
    }
  }
}

void pool_image(const Window& window, int64_t channels, Band band, const float* x, float* y) {
  if (halves(window)) {
    return for_each_square(window, channels, band,
                           [&](const std::array<int64_t, 4>& at, int64_t to, int64_t count)
                               LOCKSTEP_INLINE_LAMBDA {
                                 store_up_to(count,
                                             larger(larger(load(x + at[0]), load(x + at[1])),
                                                    larger(load(x + at[2]), load(x + at[3]))),
                                             y + to);
                               });
  }
  const WindowAxis height = window.height;
  const WindowAxis width = window.width;
  y += band.first * width.output * channels;
  for (int64_t row = band.first; row < band.end; ++row) {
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

void unpool_image(const Window& window, int64_t channels, Band band, const float* x, const float* y,
                  const float* dy, float* dx) {
  const WindowAxis height = window.height;
  const WindowAxis width = window.width;
  const int64_t top = std::min(band.first * height.stride, height.input);
  const int64_t bottom =
      band.end == height.output ? height.input : std::min(band.end * height.stride, height.input);
  if (!halves(window) || height.input % 2 != 0 || width.input % 2 != 0)
    std::fill(dx + top * width.input * channels, dx + bottom * width.input * channels, 0.0F);
  if (halves(window)) {
    return for_each_square(
        window, channels, band,
        [&](const std::array<int64_t, 4>& at, int64_t from, int64_t count) LOCKSTEP_INLINE_LAMBDA {
          const Floats best = load(y + from);
          Floats unrouted = load(dy + from);
          LOCKSTEP_UNROLL
          for (int corner = 0; corner < 4; ++corner) {
            const auto wins = hn::Eq(load(x + at[corner]), best);
            store_up_to(count, hn::IfThenElseZero(wins, unrouted), dx + at[corner]);
            unrouted = hn::IfThenZeroElse(wins, unrouted);
          }
        });
  }
  for (int64_t row = 0; row < height.output; ++row) {
    const Covered rows(height, row);
    if (rows.end <= top || rows.first >= bottom) continue;
    for (int64_t column = 0; column < width.output; ++column) {
      const Covered columns(width, column);
      const int64_t pooled = (row * width.output + column) * channels;
      for (int64_t c = 0; c < channels; c += kLanes) {
        const Floats best = load(y + pooled + c);
        Floats unrouted = load(dy + pooled + c);
        for (int64_t i = rows.first; i < rows.end; ++i) {
          for (int64_t j = columns.first; j < columns.end; ++j) {
            const int64_t at = (i * width.input + j) * channels + c;
            const auto wins = hn::Eq(load(x + at), best);
            if (i >= top && i < bottom)
              store_up_to(channels - c, hn::Add(load(dx + at), hn::IfThenElseZero(wins, unrouted)),
                          dx + at);
            unrouted = hn::IfThenZeroElse(wins, unrouted);
          }
        }
      }
    }
  }
}

HWY_INLINE bool is_masked(const LstmRows& step, int64_t row) {
  return step.mask != nullptr && step.mask[row * step.time] == 0;
}

/// sigmoid(z) is (1 + tanh(z / 2)) / 2. So one vector can serve both kinds of gate, and few units
/// waste few lanes.
HWY_INLINE void activate_gates(const LstmRows& step, const float* projected, float* gates) {
  const int64_t width = 4 * step.units;
  for (int64_t i = 0; i < width; i += kLanes) {
    const auto before = [&](int64_t end) {
      return hn::FirstN(kFloats, std::clamp<int64_t>(end - i, 0, kLanes));
    };
    const auto is_tanh = hn::AndNot(before(2 * step.units), before(3 * step.units));
    const Floats scale = hn::IfThenElse(is_tanh, splat(1), splat(0.5F));
    const Floats shift = hn::Sub(splat(1), scale);
    for (int64_t row = 0; row < step.rows; ++row) {
      float* const z = step.z + row * step.z_step + i;
      const int64_t at = row * step.time * width + i;
      const Floats gate = hn::MulAdd(
          quick_tanh(hn::Mul(hn::Add(load(z), load(projected + at)), scale)), scale, shift);
      store(gate, z);
      store_up_to(width - i, gate, gates + at);
    }
  }
}

/// The same, where no vector holds two kinds of gate.
HWY_INLINE void activate_whole_gates(const LstmRows& step, const float* projected, float* gates) {
  const int64_t units = step.units;
  for (int64_t row = 0; row < step.rows; ++row) {
    float* const z = step.z + row * step.z_step;
    const int64_t at = 4 * row * step.time * units;
    const auto activate = [&](int64_t first, int64_t end,
                              const auto& function) LOCKSTEP_INLINE_LAMBDA {
      for (int64_t i = first; i < end; i += 2 * kLanes) {
        const int64_t j = std::min(i + kLanes, end - kLanes);
        const Floats one = function(hn::Add(load(z + i), load(projected + at + i)));
        const Floats other = function(hn::Add(load(z + j), load(projected + at + j)));
        store(one, gates + at + i);
        store(other, gates + at + j);
      }
    };
    const auto sigmoid = [](Floats x) LOCKSTEP_INLINE_LAMBDA { return quick_sigmoid(x); };
    activate(0, 2 * units, sigmoid);
    activate(2 * units, 3 * units, [](Floats x) LOCKSTEP_INLINE_LAMBDA { return quick_tanh(x); });
    activate(3 * units, 4 * units, sigmoid);
  }
}

void lstm_step(const LstmRows& given, const float* projected, float* gates, float* sequence,
               float* h_before, float* c_before) {
  const LstmRows step = given;
  const int64_t units = step.units;
  const bool has_whole_vectors = units % kLanes == 0;
  has_whole_vectors ? activate_whole_gates(step, projected, gates)
                    : activate_gates(step, projected, gates);
  for (int64_t row = 0; row < step.rows; ++row) {
    const int64_t at = row * step.time * units;
    const float* const active = has_whole_vectors ? gates + 4 * at : step.z + row * step.z_step;
    for (int64_t u = 0; u < units; u += kLanes) {
      const auto gate = [&](int k) LOCKSTEP_INLINE_LAMBDA { return load(active + k * units + u); };
      const int64_t count = units - u;
      Floats h = load(step.h + row * step.state_step + u);
      Floats c = load(step.c + row * step.state_step + u);
      store_up_to(count, h, h_before + at + u);
      store_up_to(count, c, c_before + at + u);
      if (!is_masked(step, row)) {
        c = hn::MulAdd(gate(1), c, hn::Mul(gate(0), gate(2)));
        h = hn::Mul(gate(3), quick_tanh(c));
      }
      if (sequence != nullptr) store_up_to(count, h, sequence + at + u);
      store(h, step.h + row * step.state_step + u);
      store(c, step.c + row * step.state_step + u);
    }
  }
}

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
        const std::array four = {load(z), load(z + units), load(z + 2 * units),
                                 load(z + 3 * units)};
        const Floats c = load(c_before + at + u);
        const CellGradient cell = cell_gradient(four, c, squashed_cell(four, c), dh, dc);
        parts = cell.dz;
        dc = cell.dc_before;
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
