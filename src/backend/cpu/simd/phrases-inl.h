// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_PHRASES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_PHRASES_INL_H
#undef LOCKSTEP_SIMD_PHRASES_INL_H
#else
#define LOCKSTEP_SIMD_PHRASES_INL_H
#endif

#include "backend/cpu/simd/chain-inl.h"

// The updates of Adam and of RMSprop are long chains that touch every weight. Choosing link after
// link would take most of their time. A phrase leaves out the stores to registers.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// Finds the operands of a chain that matches `Update::kPattern`.
template <class Update>
struct Roles {
  template <char kRole>
  HWY_INLINE float* place() const {
    constexpr auto kIndex =
        std::ranges::find(Update::kPattern, kRole, &LinkPattern::role) - Update::kPattern.begin();
    return operands[links[kIndex].operand.number];
  }
  template <char kRole>
  HWY_INLINE Floats scalar() const {
    return splat_bits(place<kRole>());
  }

  const Link* links;
  float* const* operands;
};

struct AdamUpdate {
  using enum Link::Action;
  static constexpr auto kPattern = std::to_array<LinkPattern>({{Load, 'g'},
                                                               {Sub, 'm'},
                                                               {Mul, '1', true},
                                                               {Add, 'm'},
                                                               {StoreExactly, 'M'},
                                                               {Load, 'g'},
                                                               {Square},
                                                               {Sub, 'v'},
                                                               {Mul, '2', true},
                                                               {Add, 'v'},
                                                               {StoreExactly, 'V'},
                                                               {Sqrt},
                                                               {Add, 'e', true},
                                                               {Store, 'd'},
                                                               {Load, 'M'},
                                                               {Mul, 'r', true},
                                                               {Div, 'd'},
                                                               {SubFrom, 'w'},
                                                               {StoreExactly, 'W'}});

  static HWY_INLINE auto bind(const Roles<AdamUpdate>& r) {
    return [g = r.place<'g'>(), m = r.place<'m'>(), new_m = r.place<'M'>(), v = r.place<'v'>(),
            new_v = r.place<'V'>(), w = r.place<'w'>(), new_w = r.place<'W'>(),
            pull_1 = r.scalar<'1'>(), pull_2 = r.scalar<'2'>(), epsilon = r.scalar<'e'>(),
            rate = r.scalar<'r'>()](int64_t i, int64_t count) LOCKSTEP_INLINE_LAMBDA {
      const Floats gradient = load(g + i);
      const Floats momentum = hn::MulAdd(hn::Sub(gradient, load(m + i)), pull_1, load(m + i));
      const Floats velocity =
          hn::MulAdd(hn::MulSub(gradient, gradient, load(v + i)), pull_2, load(v + i));
      const Floats divisor = hn::Add(root_without_divider(velocity), epsilon);
      store_up_to(count, momentum, new_m + i);
      store_up_to(count, velocity, new_v + i);
      store_up_to(count, hn::Sub(load(w + i), hn::Div(hn::Mul(momentum, rate), divisor)),
                  new_w + i);
    };
  }
};

struct RmsPropUpdate {
  using enum Link::Action;
  static constexpr auto kPattern = std::to_array<LinkPattern>({{Load, 'g'},
                                                               {Square},
                                                               {Mul, '1', true},
                                                               {Store, 's'},
                                                               {Load, '2', true},
                                                               {Mul, 'v'},
                                                               {Add, 's'},
                                                               {StoreExactly, 'V'},
                                                               {Add, 'e', true},
                                                               {Sqrt},
                                                               {Store, 'd'},
                                                               {Load, 'r', true},
                                                               {Mul, 'g'},
                                                               {Div, 'd'},
                                                               {SubFrom, 'w'},
                                                               {StoreExactly, 'W'}});

  static HWY_INLINE auto bind(const Roles<RmsPropUpdate>& r) {
    return [g = r.place<'g'>(), v = r.place<'v'>(), new_v = r.place<'V'>(), w = r.place<'w'>(),
            new_w = r.place<'W'>(), fresh = r.scalar<'1'>(), kept = r.scalar<'2'>(),
            epsilon = r.scalar<'e'>(), rate = r.scalar<'r'>()](int64_t i, int64_t count)
               LOCKSTEP_INLINE_LAMBDA {
                 const Floats gradient = load(g + i);
                 const Floats share = hn::Mul(hn::Mul(gradient, gradient), fresh);
                 const Floats velocity = hn::MulAdd(kept, load(v + i), share);
                 const Floats divisor = root_without_divider(hn::Add(velocity, epsilon));
                 store_up_to(count, velocity, new_v + i);
                 store_up_to(count, hn::Sub(load(w + i), hn::Div(hn::Mul(rate, gradient), divisor)),
                             new_w + i);
               };
  }
};

template <class Update>
void run_phrase(const Instruction& instruction, float* const* operands, const Tile& tile) {
  constexpr int kVectors = 64 / kLanes;
  const auto update = Update::bind({instruction.links.data(), operands});
  const std::span fetches = std::span(instruction.links).subspan(Update::kPattern.size());
  const int64_t count = instruction.count(tile);
  int64_t i = 0;
  while (i + kVectors * kLanes <= count) {
    const Strip<kVectors> strip(operands, i, count);
    for (const Link& link : fetches)
      link.action == Link::Action::FetchAhead ? strip.fetch_ahead(link) : strip.claim_ahead(link);
    for (int v = 0; v < kVectors; ++v, i += kLanes) update(i, kLanes);
  }
  for (; i < count; i += kLanes) update(i, count - i);
}

template <class Update>
constexpr Phrase phrase_of(const char* name) {
  return {name, Update::kPattern, run_phrase<Update>};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
