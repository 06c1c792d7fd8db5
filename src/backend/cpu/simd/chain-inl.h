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

  HWY_INLINE void run(const std::vector<Link>& links) {
    using enum Link::Action;
    // Half the links load or store. On short strips, a branch saves much over the switch's jump.
    for (const Link *link = links.data(), *const end = link + links.size(); link != end;) {
      if (kVectors <= 2 && link->action == Load) combine<second>(*link++);
      apply(*link++);
      if (kVectors > 2 || link == end) continue;
      if (link->action == Store) {
        store_to(*link++, kLanes);
      } else if (link->action == StoreExactly) {
        store_to(*link++, in_last_);
      }
    }
  }

  HWY_INLINE void apply(const Link& link) {
    using enum Link::Action;
    switch (link.action) {
      case FetchAhead: return fetch_ahead(link);
      case ClaimAhead: return claim_ahead(link);
      case Load: return combine<second>(link);
      case Store: return store_to(link, kLanes);
      case StoreExactly: return store_to(link, in_last_);
      case Add: return combine<on_floats<Op::Add>>(link);
      case Sub: return combine<on_floats<Op::Sub>>(link);
      case SubFrom: return combine<swapped<Op::Sub>>(link);
      case Mul: return combine<on_floats<Op::Mul>>(link);
      case Div: return combine<on_floats<Op::Div>>(link);
      case DivInto: return combine<swapped<Op::Div>>(link);
      case Less: return combine<on_floats<Op::Less>>(link);
      case Greater: return combine<swapped<Op::Less>>(link);
      case AtMost: return combine<on_floats<Op::LessEqual>>(link);
      case AtLeast: return combine<swapped<Op::LessEqual>>(link);
      case Equal: return combine<on_floats<Op::Equal>>(link);
      case Square: return change<Op::Mul>();
      case Neg: return change<Op::Neg>();
      case Abs: return change<Op::Abs>();
      case Sqrt: return change<Op::Sqrt>();
      case Relu: return change<Op::Relu>();
      case Choose: return choose_between(link);
    }
  }

  HWY_INLINE void fetch_ahead(const Link& link) const {
    constexpr std::uintptr_t kBytesAhead = 2048;
    Lookahead::Cursor cursor{
        reinterpret_cast<std::uintptr_t>(operands_[link.operand.number] + first_) + kBytesAhead,
        kCacheLine, 0};
    LOCKSTEP_UNROLL
    for (int line = 0; line < kVectors * kLanes / 16; ++line) cursor.fetch();
  }

  HWY_INLINE void claim_ahead(const Link& link) const {
    constexpr int64_t kFloatsAhead = kVectors * kLanes + 192;
    const float* const first = operands_[link.operand.number] + first_;
    LOCKSTEP_UNROLL
    for (int n = 0; n < kVectors * kLanes; n += 16) claim_line(first, kFloatsAhead + n);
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

  HWY_INLINE float* start_of(const Link::Operand& operand) const {
    float* start = operands_[operand.number] + first_;
    // Or the compiler keeps an offset for each vector, most of them in memory.
    asm("" : "+r"(start));
    return start;
  }

  /// Calls `action` with a function that gives the operand's vectors.
  template <class Action>
  HWY_INLINE void with_operand(const Link::Operand& operand, const Action& action) const {
    if (kIsSingle || operand.is_scalar) {
      const Floats value =
          splat_bits(operands_[operand.number] + (!kIsSingle && operand.is_per_row ? row_ : 0));
      return action([&](int /*v*/) LOCKSTEP_INLINE_LAMBDA { return value; });
    }
    const float* const from = start_of(operand);
    action([&](int v) LOCKSTEP_INLINE_LAMBDA { return load(from + v * kLanes); });
  }

  template <auto kFunction>
  LOCKSTEP_FLATTEN void combine(const Link& link) {
    with_operand(link.operand, [&](const auto& operand) LOCKSTEP_INLINE_LAMBDA {
      each([&](int v) LOCKSTEP_INLINE_LAMBDA { held_[v] = kFunction(held_[v], operand(v)); });
    });
  }

  template <Op kOp>
  LOCKSTEP_FLATTEN void change() {
    each([&](int v) LOCKSTEP_INLINE_LAMBDA { held_[v] = on_floats<kOp>(held_[v], held_[v]); });
  }

  LOCKSTEP_FLATTEN void choose_between(const Link& link) {
    with_operand(link.operand, [&](const auto& if_true) LOCKSTEP_INLINE_LAMBDA {
      with_operand(link.otherwise, [&](const auto& if_false) LOCKSTEP_INLINE_LAMBDA {
        each([&](int v)
                 LOCKSTEP_INLINE_LAMBDA { held_[v] = choose(held_[v], if_true(v), if_false(v)); });
      });
    });
  }

  LOCKSTEP_FLATTEN void store_to(const Link& link, int64_t in_last) const {
    float* const to = start_of(link.operand);
    if constexpr (kIsSingle) {
      *to = hn::GetLane(held_[0]);
      return;
    }
    each([&](int v) LOCKSTEP_INLINE_LAMBDA {
      store_up_to(v + 1 < kVectors ? kLanes : in_last, held_[v], to + v * kLanes);
    });
  }

  std::array<Floats, kVectors> held_;
  float* const* operands_;
  int64_t row_;
  int64_t first_;
  int64_t in_last_;
};

/// On the elements from `first` on of each of `rows` stretches of `count`.
template <int kVectors>
HWY_NOINLINE void run_strips(const std::vector<Link>& links, float* const* operands, int64_t first,
                             int64_t count, int64_t rows) {
  for (; first + (kVectors - 1) * kLanes < count; first += kVectors * kLanes) {
    for (int64_t row = 0; row < rows; ++row)
      Strip<kVectors>(operands, row * count + first, (row + 1) * count, row).run(links);
  }
  if constexpr (kVectors > 1) {
    if (first < count)
      run_strips<(kVectors > 4 ? 4 : kVectors / 2)>(links, operands, first, count, rows);
  }
}

inline HWY_NOINLINE void run_single(const std::vector<Link>& links, float* const* operands) {
  Strip<1, true>(operands, 0, 1).run(links);
}

inline void run_chain(const Instruction& instruction, float* const* operands, const Tile& tile) {
  constexpr int kMostVectors = kLanes == 16 ? 16 : 12;
  const int64_t count = instruction.count(tile);
  if (count == 1) return run_single(instruction.links, operands);
  if (count <= kLanes) return run_strips<1>(instruction.links, operands, 0, count, 1);
  if (count <= 2 * kLanes) return run_strips<2>(instruction.links, operands, 0, count, 1);
  if (instruction.row_inputs == 0)
    return run_strips<kMostVectors>(instruction.links, operands, 0, count, 1);
  run_strips<kMostVectors>(instruction.links, operands, 0, tile.columns, tile.rows);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
