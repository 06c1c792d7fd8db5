// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_NARROW_WEIGHTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_NARROW_WEIGHTS_INL_H
#undef LOCKSTEP_SIMD_NARROW_WEIGHTS_INL_H
#else
#define LOCKSTEP_SIMD_NARROW_WEIGHTS_INL_H
#endif

#include "backend/cpu/simd/narrow_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
#if HWY_TARGET != HWY_SCALAR

/// The gradients of all three weights, as sums over steps and rows of an input times a dz. A vector
/// holds four rows of several inputs, so that a sum ends in few steps across its lanes.
class WeightSums {
 public:
  /// `h_before` starts with zeros unless `has_first_h`.
  HWY_INLINE WeightSums(NarrowScratch& scratch, const NarrowLstmBackward& d, bool has_first_h)
      : time_(scratch.block.time),
        gates_(4 * scratch.block.units),
        groups_(ceil_div(scratch.block.inputs(), kInputs)),
        groups_at_first_(has_first_h ? groups_ : ceil_div(scratch.block.features + 1, kInputs)),
        mixed_(scratch.take(time_ * groups_ * kInputs)) {
    const NarrowLstm& block = scratch.block;
    float* const ones = scratch.take(1);
    std::fill_n(ones, kBlockRows, 1.0F);
    float* const unused = scratch.take(block.units);
    const auto input_at = [&](int64_t row) LOCKSTEP_INLINE_LAMBDA {
      const int64_t unit = row - block.features - 1;
      if (row < block.features)
        return Input{scratch.x + row * kBlockRows, block.features, d.kernel + row * gates_};
      if (row == block.features) return Input{ones, 0, d.bias};
      if (unit >= block.units) return Input{ones, 0, unused};
      return Input{scratch.h_before + unit * kBlockRows, block.units, d.recurrent + unit * gates_};
    };
    for (int64_t group = 0; group < groups_; ++group) {
      std::array<Input, kInputs> inputs;
      LOCKSTEP_UNROLL
      for (int i = 0; i < kInputs; ++i) {
        inputs[i] = input_at(group * kInputs + i);
        gradients_[group * kInputs + i] = inputs[i].gradient;
      }
      mix(inputs, mixed_ + group * kGroupSize);
    }
  }

  template <int kGroups = (kLanes == 16 ? 5 : 3)>
  HWY_NOINLINE void sum(const float* dz, int64_t group = 0) const {
    // One group alone has too few sums to hide their latency.
    for (; group + kGroups <= groups_ && (kGroups < 3 || group + kGroups + 1 != groups_);
         group += kGroups) {
      for (int64_t gate = 0; gate < gates_; gate += 4) sum_tile<kGroups>(dz, group, gate);
    }
    if constexpr (kGroups > 1) {
      if (group < groups_) sum<kGroups - 1>(dz, group);
    }
  }

 private:
  static constexpr int kInputs = kLanes / 4;
  static constexpr int kQuarters = kBlockRows / 4;
  static constexpr int64_t kGroupSize = kInputs * kBlockRows;

  /// What one row of a weight multiplies.
  struct Input {
    const float* column;
    /// To the next step in time.
    int64_t columns_in_step;
    float* gradient;
  };

  HWY_INLINE void mix(std::array<Input, kInputs> inputs, float* to) const {
    for (int64_t t = 0; t < time_; ++t, to += groups_ * kGroupSize) {
      LOCKSTEP_UNROLL
      for (int q = 0; q < kQuarters; ++q) {
        store(gather_blocks([&](int i) LOCKSTEP_INLINE_LAMBDA { return inputs[i].column + 4 * q; }),
              to + q * kLanes);
      }
      LOCKSTEP_UNROLL
      for (int i = 0; i < kInputs; ++i) inputs[i].column += inputs[i].columns_in_step * kBlockRows;
    }
  }

  template <int kGroups>
  HWY_INLINE void sum_tile(const float* dz, int64_t group, int64_t gate) const {
    std::array<std::array<Floats, 4>, kGroups> sums;
    const float* left = mixed_ + group * kGroupSize;
    const float* right = dz + gate * kBlockRows;
    const auto add = [&](int first, int end) LOCKSTEP_INLINE_LAMBDA {
      LOCKSTEP_UNROLL
      for (int at = 0; at < 4 * kQuarters; ++at) {
        const int q = at / 4;
        const int j = at % 4;
        const Floats factor = hn::LoadDup128(kFloats, right + j * kBlockRows + 4 * q);
        LOCKSTEP_UNROLL
        for (int i = first; i < end; ++i)
          add_product(load(left + i * kGroupSize + q * kLanes), factor, sums[i][j]);
      }
    };
    LOCKSTEP_UNROLL
    for (int i = 0; i < kGroups; ++i) {
      sums[i] = {splat(0), splat(0), splat(0), splat(0)};
      if (group + i < groups_at_first_) add(i, i + 1);
    }
    for (int64_t t = 1; t < time_; ++t) {
      left += groups_ * kGroupSize;
      right += gates_ * kBlockRows;
      add(0, kGroups);
    }
    LOCKSTEP_UNROLL
    for (int i = 0; i < kGroups; ++i)
      store_blocks(sum_in_blocks(sums[i]), &gradients_[(group + i) * kInputs], gate);
  }

  int64_t time_, gates_, groups_, groups_at_first_;
  /// As (time, group, quarter of the rows, input, row).
  float* mixed_;
  std::array<float*, NarrowLstm::kMostWidth + 4> gradients_;
};

#endif
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
