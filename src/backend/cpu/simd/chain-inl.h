// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_CHAIN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_CHAIN_INL_H
#undef LOCKSTEP_SIMD_CHAIN_INL_H
#else
#define LOCKSTEP_SIMD_CHAIN_INL_H
#endif

#include "backend/cpu/simd/elementwise-inl.h"
#include "backend/cpu/simd/lookahead.h"

// A chain keeps a strip of vectors in the processor's registers while cheap ops change it, so each
// costs one load at most.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// `kIsSingle` is for one value, since a vector that holds a fresh one is slow to load.
template <int kVectors, bool kIsSingle = false>
class Strip {
 public:
  HWY_INLINE Strip(float* const* operands, int64_t first, int64_t count, int64_t row = 0)
      : operands_(operands),
        row_(row),
        first_(first),
        in_last_(count - first - (kVectors - 1) * kLanes) {
    each([&](int v) LOCKSTEP_INLINE_LAMBDA { held_[v] = splat(0); });
  }

  HWY_INLINE void run(const std::vector<ChainOp>& ops) {
    using enum ChainOp::Action;
    // Half the ops load or store. On short strips, a branch saves much over the switch's jump.
    for (const ChainOp *op = ops.data(), *const end = op + ops.size(); op != end;) {
      if (kVectors <= 2 && op->action == Load) combine<second>(*op++);
      apply(*op++);
      if (kVectors > 2 || op == end) continue;
      if (op->action == Store) {
        store_to(*op++, kLanes);
      } else if (op->action == StoreExactly) {
        store_to(*op++, in_last_);
      }
    }
  }

  HWY_INLINE void apply(const ChainOp& op) {
    using enum ChainOp::Action;
    switch (op.action) {
      case Prefetch: return prefetch(op);
      case PrefetchForWrite: return prefetch_to_write(op);
      case Load: return combine<second>(op);
      case Store: return store_to(op, kLanes);
      case StoreExactly: return store_to(op, in_last_);
      case LoadBFloat16: return load_bfloats(op);
      case StoreBFloat16: return store_bfloats(op);
      case RoundToBFloat16: return round_held();
      case Add: return combine<on_floats<Op::Add>>(op);
      case Sub: return combine<on_floats<Op::Sub>>(op);
      case SubFrom: return combine<swapped<Op::Sub>>(op);
      case Mul: return combine<on_floats<Op::Mul>>(op);
      case Div: return combine<on_floats<Op::Div>>(op);
      case DivInto: return combine<swapped<Op::Div>>(op);
      case Less: return combine<on_floats<Op::Less>>(op);
      case Greater: return combine<swapped<Op::Less>>(op);
      case AtMost: return combine<on_floats<Op::LessEqual>>(op);
      case AtLeast: return combine<swapped<Op::LessEqual>>(op);
      case Equal: return combine<on_floats<Op::Equal>>(op);
      case Square: return change<Op::Mul>();
      case Neg: return change<Op::Neg>();
      case Abs: return change<Op::Abs>();
      case Sqrt: return change<Op::Sqrt>();
      case Relu: return change<Op::Relu>();
      case Choose: return choose_between(op);
    }
  }

  HWY_INLINE void prefetch(const ChainOp& op) const {
    constexpr std::uintptr_t kBytesAhead = 2048;
    Lookahead::Cursor cursor{
        reinterpret_cast<std::uintptr_t>(operands_[op.operand.number] + first_) + kBytesAhead,
        kCacheLine, 0};
    LOCKSTEP_UNROLL
    for (int line = 0; line < kVectors * kLanes / 16; ++line) cursor.fetch();
  }

  HWY_INLINE void prefetch_to_write(const ChainOp& op) const {
    constexpr int64_t kFloatsAhead = kVectors * kLanes + 192;
    const float* const first = operands_[op.operand.number] + first_;
    LOCKSTEP_UNROLL
    for (int n = 0; n < kVectors * kLanes; n += 16) prefetch_for_write(first, kFloatsAhead + n);
  }

 private:
  static HWY_INLINE Floats second(Floats /*held*/, Floats operand) { return operand; }
  template <Op kOp>
  static HWY_INLINE Floats swapped(Floats held, Floats operand) {
    return on_floats<kOp>(operand, held);
  }

  template <class Action>
  static HWY_INLINE void each(const Action& action) {
    LOCKSTEP_UNROLL
    for (int v = 0; v < kVectors; ++v) action(v);
  }

  HWY_INLINE float* start_of(const ChainOp::Operand& operand) const {
    float* start = operands_[operand.number] + first_;
    // Or the compiler keeps an offset for each vector, most of them in memory.
    asm("" : "+r"(start));
    return start;
  }

  /// Calls `action` with a function that gives the operand's vectors.
  template <class Action>
  HWY_INLINE void with_operand(const ChainOp::Operand& operand, const Action& action) const {
    if (kIsSingle || operand.is_scalar) {
      const Floats value =
          splat_bits(operands_[operand.number] + (!kIsSingle && operand.is_per_row ? row_ : 0));
      return action([&](int /*v*/) LOCKSTEP_INLINE_LAMBDA { return value; });
    }
    const float* const from = start_of(operand);
    action([&](int v) LOCKSTEP_INLINE_LAMBDA { return load(from + v * kLanes); });
  }

  template <auto kFunction>
  LOCKSTEP_FLATTEN void combine(const ChainOp& op) {
    with_operand(op.operand, [&](const auto& operand) LOCKSTEP_INLINE_LAMBDA {
      each([&](int v) LOCKSTEP_INLINE_LAMBDA { held_[v] = kFunction(held_[v], operand(v)); });
    });
  }

  template <Op kOp>
  LOCKSTEP_FLATTEN void change() {
    each([&](int v) LOCKSTEP_INLINE_LAMBDA { held_[v] = on_floats<kOp>(held_[v], held_[v]); });
  }

  LOCKSTEP_FLATTEN void choose_between(const ChainOp& op) {
    with_operand(op.operand, [&](const auto& if_true) LOCKSTEP_INLINE_LAMBDA {
      with_operand(op.otherwise, [&](const auto& if_false) LOCKSTEP_INLINE_LAMBDA {
        each([&](int v)
                 LOCKSTEP_INLINE_LAMBDA { held_[v] = choose(held_[v], if_true(v), if_false(v)); });
      });
    });
  }

  LOCKSTEP_FLATTEN void store_to(const ChainOp& op, int64_t in_last) const {
    float* const to = start_of(op.operand);
    if constexpr (kIsSingle) {
      *to = hn::GetLane(held_[0]);
      return;
    }
    each([&](int v) LOCKSTEP_INLINE_LAMBDA {
      store_up_to(v + 1 < kVectors ? kLanes : in_last, held_[v], to + v * kLanes);
    });
  }

  HWY_INLINE uint16_t* bfloats_of(const ChainOp& op) const {
    uint16_t* start = reinterpret_cast<uint16_t*>(operands_[op.operand.number]) + first_;
    asm("" : "+r"(start));
    return start;
  }

  LOCKSTEP_FLATTEN void load_bfloats(const ChainOp& op) {
    constexpr int64_t kElementsAhead = 1024;
    const uint16_t* const from = bfloats_of(op);
    each([&](int v) LOCKSTEP_INLINE_LAMBDA {
      if (kVectors > 2 && v * kLanes % 32 == 0)
        __builtin_prefetch(from + kElementsAhead + v * kLanes, 0, 2);
      held_[v] = load(from + v * kLanes);
    });
  }

  LOCKSTEP_FLATTEN void store_bfloats(const ChainOp& op) const {
    constexpr int64_t kWordsAhead = 256;
    uint16_t* const to = bfloats_of(op);
    each([&](int v) LOCKSTEP_INLINE_LAMBDA {
      if (kVectors > 2 && v * kLanes % 32 == 0)
        prefetch_for_write(reinterpret_cast<const float*>(to), kWordsAhead + v * kLanes / 2);
      store_up_to(v + 1 < kVectors ? kLanes : in_last_, held_[v], to + v * kLanes);
    });
  }

  LOCKSTEP_FLATTEN void round_held() {
    each([&](int v) LOCKSTEP_INLINE_LAMBDA { held_[v] = float_to_bfloat(held_[v]); });
  }

  std::array<Floats, kVectors> held_;
  float* const* operands_;
  int64_t row_;
  int64_t first_;
  int64_t in_last_;
};

/// On the elements from `first` on of each of `rows` stretches of `count`.
template <int kVectors>
HWY_NOINLINE void run_strips(const std::vector<ChainOp>& ops, float* const* operands, int64_t first,
                             int64_t count, int64_t rows) {
  for (; first + (kVectors - 1) * kLanes < count; first += kVectors * kLanes) {
    for (int64_t row = 0; row < rows; ++row)
      Strip<kVectors>(operands, row * count + first, (row + 1) * count, row).run(ops);
  }
  if constexpr (kVectors > 1) {
    if (first < count)
      run_strips<(kVectors > 4 ? 4 : kVectors / 2)>(ops, operands, first, count, rows);
  }
}

inline HWY_NOINLINE void run_single(const std::vector<ChainOp>& ops, float* const* operands) {
  Strip<1, true>(operands, 0, 1).run(ops);
}

inline void run_chain(const Instruction& instruction, float* const* operands, const Tile& tile) {
  constexpr int kMostVectors = kRegisters == 32 ? 16 : 12;
  const int64_t count = instruction.count(tile);
  if (count == 1) return run_single(instruction.chain, operands);
  if (count <= kLanes) return run_strips<1>(instruction.chain, operands, 0, count, 1);
  if (count <= 2 * kLanes) return run_strips<2>(instruction.chain, operands, 0, count, 1);
  if (instruction.row_inputs == 0)
    return run_strips<kMostVectors>(instruction.chain, operands, 0, count, 1);
  run_strips<kMostVectors>(instruction.chain, operands, 0, tile.columns, tile.rows);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
