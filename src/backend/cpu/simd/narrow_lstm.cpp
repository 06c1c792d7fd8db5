#include "backend/cpu/simd/narrow_lstm.h"

#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/narrow_lstm.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/narrow_backward-inl.h"
#include "backend/cpu/simd/narrow_forward-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
#if HWY_TARGET != HWY_SCALAR

const NarrowLstmOps* make_narrow_lstm_ops() {
  static const NarrowLstmOps ops = {kBlockRows, narrow_forward, narrow_backward};
  return &ops;
}

#else
const NarrowLstmOps* make_narrow_lstm_ops() { return nullptr; }
#endif
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(make_narrow_lstm_ops);

const NarrowLstmOps* narrow_lstm_ops() { return HWY_DYNAMIC_DISPATCH(make_narrow_lstm_ops)(); }

}  // namespace lockstep::cpu
#endif
