#include "backend/cpu/simd/attention.h"

#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/attention.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/lanes-inl.h"
#include "backend/cpu/simd/random-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE::score_tiles {

HWY_INLINE Floats load_up_to(int64_t count, const float* from) {
  return hn::IfThenElseZero(hn::FirstN(kFloats, count), load(from));
}

void gather(const float* from, const RowList& rows, float factor, float* to, int64_t to_step) {
  const auto [numbers, count, step, width] = rows;
  const int64_t whole = width / kLanes * kLanes;
  for (int64_t i = 0; i < count; ++i, to += to_step) {
    const float* const row = from + numbers[i] * step;
    for (int64_t n = 0; n < whole; n += kLanes)
      store(hn::Mul(load(row + n), splat(factor)), to + n);
    if (whole < width)
      store(hn::Mul(load_up_to(width - whole, row + whole), splat(factor)), to + whole);
  }
}

void gather_flags(const std::uint8_t* from, const RowList& rows, float* to) {
  const hn::Rebind<std::uint8_t, decltype(kInts)> bytes;
  for (int64_t i = 0; i < rows.count; ++i, to += kAttentionBlock) {
    const std::uint8_t* const row = from + rows.numbers[i] * rows.step;
    for (int64_t n = 0; n < rows.width; n += kLanes)
      store(hn::ConvertTo(kFloats, hn::PromoteTo(kInts, hn::LoadU(bytes, row + n))), to + n);
  }
}

void scatter(const float* from, int64_t from_step, const float* factors, const RowList& rows,
             float* to) {
  const auto [numbers, count, step, width] = rows;
  for (int64_t i = 0; i < count; ++i, from += from_step) {
    const Floats factor = splat(factors != nullptr ? factors[i] : 1);
    float* const row = to + numbers[i] * step;
    for (int64_t n = 0; n < width; n += kLanes)
      store_up_to(width - n, hn::Mul(load(from + n), factor), row + n);
  }
}

void scatter_add(const float* from, int64_t from_step, const RowList& rows, float* to) {
  const auto [numbers, count, step, width] = rows;
  for (int64_t i = 0; i < count; ++i, from += from_step) {
    float* const row = to + numbers[i] * step;
    int64_t n = 0;
    for (; n + kLanes <= width; n += kLanes) store(hn::Add(load(row + n), load(from + n)), row + n);
    for (; n < width; ++n) row[n] += from[n];
  }
}

void transpose(const float* from, int64_t step, int64_t rows, int64_t columns, float* to,
               int64_t to_step) {
  transpose_matrix(from, step, rows, columns, to, to_step);
}

HWY_INLINE float dot(const float* a, const float* b, int64_t width) {
  Floats sum = splat(0);
  int64_t n = 0;
  for (; n + kLanes <= width; n += kLanes) sum = hn::MulAdd(load(a + n), load(b + n), sum);
  if (n < width) sum = hn::MulAdd(load_up_to(width - n, a + n), load_up_to(width - n, b + n), sum);
  return hn::GetLane(hn::SumOfLanes(kFloats, sum));
}

void dot_rows(const float* a, const float* b, const RowList& rows, float* products) {
  for (int64_t i = 0; i < rows.count; ++i)
    products[i] = dot(a + rows.numbers[i] * rows.step, b + rows.numbers[i] * rows.step, rows.width);
}

void dot_keys(const float* queries, int64_t query_step, const float* keys, const RowList& rows,
              const ScoreTile& tile) {
  const auto [numbers, count, step, width] = rows;
  for (int64_t key = 0; key < count; ++key) {
    float* const scores = tile.values + key * kAttentionBlock;
    for (int64_t query = 0; query < tile.queries; ++query)
      scores[query] = dot(queries + query * query_step, keys + numbers[key] * step, width);
  }
}

/// Calls `action(offset in the tile, key, first query)` for each vector.
template <class Action>
HWY_INLINE void for_each_vector(const ScoreTile& tile, const Action& action) {
  const int64_t keys = tile.keys;
  for (int64_t query = 0, end = tile.queries; query < end; query += kLanes) {
    for (int64_t key = 0; key < keys; ++key) action(key * kAttentionBlock + query, key, query);
  }
}

void add(const ScoreTile& tile, const float* other) {
  float* const values = tile.values;
  for_each_vector(tile, [&](int64_t at, int64_t, int64_t) LOCKSTEP_INLINE_LAMBDA {
    store(hn::Add(load(values + at), load(other + at)), values + at);
  });
}

void hide_above(const ScoreTile& tile, const int32_t* levels, const int32_t* limits, float hidden) {
  float* const values = tile.values;
  for_each_vector(tile, [&](int64_t at, int64_t key, int64_t query) LOCKSTEP_INLINE_LAMBDA {
    const auto is_above = hn::Lt(hn::LoadU(kInts, limits + query), hn::Set(kInts, levels[key]));
    store(hn::IfThenElse(hn::RebindMask(kFloats, is_above), splat(hidden), load(values + at)),
          values + at);
  });
}

void hide_unless(const ScoreTile& tile, const float* flags, float hidden) {
  float* const values = tile.values;
  for_each_vector(tile, [&](int64_t at, int64_t, int64_t) LOCKSTEP_INLINE_LAMBDA {
    store(hn::IfThenElse(hn::Eq(load(flags + at), splat(0)), splat(hidden), load(values + at)),
          values + at);
  });
}

/// Each round of Threefry waits for the one before, so several keys go through them together.
struct InterleavedWordOps {
  static constexpr int kCount = 4;
  using Word = std::array<Words, kCount>;

  template <class Function>
  static HWY_INLINE Word each(const Function& function) {
    return {function(0), function(1), function(2), function(3)};
  }
  static HWY_INLINE Word add(const Word& a, const Word& b) {
    return each([&](int i) LOCKSTEP_INLINE_LAMBDA { return hn::Add(a[i], b[i]); });
  }
  static HWY_INLINE Word exclusive_or(const Word& a, const Word& b) {
    return each([&](int i) LOCKSTEP_INLINE_LAMBDA { return hn::Xor(a[i], b[i]); });
  }
  static HWY_INLINE Word rotate(const Word& a, int bits) {
    return each([&](int i) LOCKSTEP_INLINE_LAMBDA { return VectorWordOps::rotate(a[i], bits); });
  }
  static HWY_INLINE Word constant(int value) {
    return each([&](int) LOCKSTEP_INLINE_LAMBDA { return VectorWordOps::constant(value); });
  }
};

void draw(const ScoreTile& tile, const int32_t* seed, const uint32_t* counters, int64_t first_key,
          float rate) {
  using Ops = InterleavedWordOps;
  const auto [values, keys, queries] = tile;
  const Ops::Word key0 = Ops::constant(seed[0]);
  const Ops::Word key1 = Ops::constant(seed[1]);
  const int32_t step = seed[2];
  for (int64_t query = 0; query < queries; query += kLanes) {
    const Words first = hn::LoadU(kWords, counters + query);
    for (int64_t key = 0; key < keys; key += Ops::kCount) {
      Ops::Word low = Ops::each([&](int i) LOCKSTEP_INLINE_LAMBDA {
        return hn::Add(first, hn::Set(kWords, static_cast<uint32_t>(first_key + key + i)));
      });
      Ops::Word high = Ops::constant(step);
      threefry(Ops{}, key0, key1, low, high);
      LOCKSTEP_UNROLL
      for (int i = 0; i < Ops::kCount; ++i) {
        const Ints top = hn::BitCast(kInts, hn::ShiftRight<8>(hn::Xor(low[i], high[i])));
        const auto is_kept = hn::Ge(hn::ConvertTo(kFloats, top), splat(rate * 0x1p24F));
        store(hn::IfThenElseZero(is_kept, splat(1)), values + (key + i) * kAttentionBlock + query);
      }
    }
  }
}

void exponentiate(const ScoreTile& tile, const float* kept, float* largest, float* sums,
                  float* shrinking) {
  const int64_t end = tile.keys * kAttentionBlock;
  for (int64_t query = 0; query < tile.queries; query += kLanes) {
    float* const values = tile.values + query;
    const Floats before = load(largest + query);
    Floats top = before;
    Floats from_end = before;
    for (int64_t at = 0; at < end - at; at += kAttentionBlock) {
      top = hn::Max(load(values + at), top);
      from_end = hn::Max(load(values + end - kAttentionBlock - at), from_end);
    }
    top = hn::Max(top, from_end);
    Floats sum = splat(0);
    for (int64_t at = 0; at < end; at += kAttentionBlock) {
      const Floats weight = exponential(hn::Sub(load(values + at), top));
      sum = hn::Add(sum, weight);
      store(kept != nullptr ? hn::Mul(weight, load(kept + query + at)) : weight, values + at);
    }
    const Floats factor = exponential(hn::Sub(before, top));
    store(factor, shrinking + query);
    store(hn::MulAdd(load(sums + query), factor, sum), sums + query);
    store(top, largest + query);
  }
}

void scale_queries(const ScoreTile& tile, const float* factors) {
  float* const values = tile.values;
  for_each_vector(tile, [&](int64_t at, int64_t, int64_t query) LOCKSTEP_INLINE_LAMBDA {
    store(hn::Mul(load(values + at), load(factors + query)), values + at);
  });
}

void differentiate(const ScoreTile& tile, const float* kept, const QueryTerms& terms, float hidden,
                   float* slopes) {
  float* const values = tile.values;
  const int64_t end = tile.keys * kAttentionBlock;
  for (int64_t query = 0; query < tile.queries; query += kLanes) {
    const Floats top = load(terms.largest + query);
    const Floats inverse = load(terms.inverse_sums + query);
    const Floats delta = load(terms.deltas + query);
    const auto is_blind = hn::Eq(top, splat(hidden));
    for (int64_t at = query; at < end; at += kAttentionBlock) {
      const Floats weight = hn::Mul(exponential(hn::Sub(load(values + at), top)), inverse);
      const Floats flag = kept != nullptr ? load(kept + at) : splat(1);
      const Floats slope = hn::Mul(weight, hn::MulSub(flag, load(slopes + at), delta));
      store(hn::Mul(weight, flag), values + at);
      store(hn::IfThenZeroElse(is_blind, slope), slopes + at);
    }
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE::score_tiles

namespace lockstep::cpu::HWY_NAMESPACE {

const AttentionOps* make_attention_ops() {
  using namespace score_tiles;
  static const AttentionOps ops = {gather,   gather_flags, scatter,       scatter_add,  transpose,
                                   dot_rows, dot_keys,     add,           hide_above,   hide_unless,
                                   draw,     exponentiate, scale_queries, differentiate};
  return &ops;
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(make_attention_ops);

const AttentionOps& attention_ops() { return *HWY_DYNAMIC_DISPATCH(make_attention_ops)(); }

}  // namespace lockstep::cpu
#endif
