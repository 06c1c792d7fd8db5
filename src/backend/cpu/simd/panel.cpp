#include "backend/cpu/simd/panel.h"

#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/panel.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/packing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

struct FloatTerms {
  static constexpr int kCount = 1;
  static constexpr bool kMayRound = false;
  static HWY_INLINE Floats factor(int /*term*/, Floats words) { return words; }
  static HWY_INLINE void add(Floats a, Floats b, Floats& sum) { add_product(a, b, sum); }
};

struct FloatFormat {
  using Element = float;
  static constexpr int64_t kDepth = 1;

  static HWY_INLINE Floats words(const float* row, const float* /*next*/, int64_t n) {
    return row != nullptr ? load(row + n) : splat(0);
  }
  static void transpose(const float* from, int64_t step, int64_t depth, int64_t columns,
                        float* packed, int64_t packed_step) {
    transpose_matrix(from, step, columns, depth, packed, packed_step);
  }
};

const PanelOps* make_panel_ops() {
  static const PanelOps ops = panel_ops_of<FloatFormat>(multiply_panel<FloatTerms>);
  return &ops;
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(make_panel_ops);

const PanelOps& panel_ops() { return *HWY_DYNAMIC_DISPATCH(make_panel_ops)(); }

}  // namespace lockstep::cpu
#endif
