// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_ELEMENTWISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_ELEMENTWISE_INL_H
#undef LOCKSTEP_SIMD_ELEMENTWISE_INL_H
#else
#define LOCKSTEP_SIMD_ELEMENTWISE_INL_H
#endif

#include "backend/cpu/simd/bfloat16-inl.h"
#include "backend/cpu/simd/random-inl.h"
#include "backend/cpu/simd/vector_ops.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

// Operands travel as floats, whatever their bits mean.
HWY_INLINE Ints ints(Floats bits) { return hn::BitCast(kInts, bits); }
HWY_INLINE Words words(Floats bits) { return hn::BitCast(kWords, bits); }

template <class Vector>
HWY_INLINE Floats bits_of(Vector vector) {
  return hn::BitCast(kFloats, vector);
}

template <class Mask>
HWY_INLINE Floats boolean(Mask mask) {
  return bits_of(hn::IfThenElseZero(hn::RebindMask(kInts, mask), hn::Set(kInts, 1)));
}

HWY_INLINE Floats splat_bits(const float* from) {
  float value = 0;
  std::memcpy(&value, from, sizeof value);
  return splat(value);
}

template <Op kOp>
HWY_INLINE Floats on_floats(Floats a, Floats b) {
  if constexpr (kOp == Op::Neg) return hn::Neg(a);
  if constexpr (kOp == Op::Abs) return hn::Abs(a);
  if constexpr (kOp == Op::Sign)
    return hn::IfThenElse(hn::Gt(hn::Abs(a), splat(0)), hn::CopySignToAbs(splat(1), a), a);
  if constexpr (kOp == Op::Exp) return exponential(a);
  if constexpr (kOp == Op::Expm1)
    return hn::IfThenElse(hn::Gt(a, splat(80)), exponential(a), small_expm1(limit(a, -80, 80)));
  if constexpr (kOp == Op::Log) return with_log_limits(a, hn::Log(kFloats, a));
  if constexpr (kOp == Op::Log1p)
    return with_log_limits(hn::Add(a, splat(1)), hn::Log1p(kFloats, a));
  if constexpr (kOp == Op::Sqrt) return square_root(a);
  if constexpr (kOp == Op::Rsqrt) return hn::Div(splat(1), hn::Sqrt(a));
  if constexpr (kOp == Op::Tanh) return hyperbolic_tangent(a);
  if constexpr (kOp == Op::Sigmoid) return logistic(a);
  if constexpr (kOp == Op::Erf) return error_function(a);
  if constexpr (kOp == Op::Gelu) return gelu(a);
  if constexpr (kOp == Op::GeluSlope) return gelu_slope(a);
  if constexpr (kOp == Op::Floor) return hn::Floor(a);
  if constexpr (kOp == Op::Relu) return rectify(a);
  if constexpr (kOp == Op::Add) return hn::Add(a, b);
  if constexpr (kOp == Op::Sub) return hn::Sub(a, b);
  if constexpr (kOp == Op::Mul) return hn::Mul(a, b);
  if constexpr (kOp == Op::Div) return hn::Div(a, b);
  if constexpr (kOp == Op::Max) return larger(a, b);
  if constexpr (kOp == Op::Min) return smaller(a, b);
  if constexpr (kOp == Op::Equal) return boolean(hn::Eq(a, b));
  if constexpr (kOp == Op::NotEqual) return boolean(hn::Not(hn::Eq(a, b)));
  if constexpr (kOp == Op::Less) return boolean(hn::Lt(a, b));
  if constexpr (kOp == Op::LessEqual) return boolean(hn::Le(a, b));
}

template <Op kOp>
HWY_INLINE Floats on_ints(Floats a, Floats b) {
  if constexpr (kOp == Op::Neg) return bits_of(hn::Sub(hn::Zero(kWords), words(a)));
  if constexpr (kOp == Op::Abs) return bits_of(hn::Abs(ints(a)));
  if constexpr (kOp == Op::Sign)
    return bits_of(hn::Max(hn::Min(ints(a), hn::Set(kInts, 1)), hn::Set(kInts, -1)));
  if constexpr (kOp == Op::Add) return bits_of(hn::Add(words(a), words(b)));
  if constexpr (kOp == Op::Sub) return bits_of(hn::Sub(words(a), words(b)));
  if constexpr (kOp == Op::Mul) return bits_of(hn::Mul(words(a), words(b)));
  if constexpr (kOp == Op::Max) return bits_of(hn::Max(ints(a), ints(b)));
  if constexpr (kOp == Op::Min) return bits_of(hn::Min(ints(a), ints(b)));
  if constexpr (kOp == Op::And) return hn::And(a, b);
  if constexpr (kOp == Op::Or) return hn::Or(a, b);
  if constexpr (kOp == Op::Xor) return hn::Xor(a, b);
  if constexpr (kOp == Op::ShiftLeft)
    return bits_of(hn::Shl(words(a), hn::And(words(b), hn::Set(kWords, 31))));
  if constexpr (kOp == Op::ShiftRight)
    return bits_of(hn::Shr(words(a), hn::And(words(b), hn::Set(kWords, 31))));
  if constexpr (kOp == Op::Equal) return boolean(hn::Eq(ints(a), ints(b)));
  if constexpr (kOp == Op::NotEqual) return boolean(hn::Ne(ints(a), ints(b)));
  if constexpr (kOp == Op::Less) return boolean(hn::Lt(ints(a), ints(b)));
  if constexpr (kOp == Op::LessEqual) return boolean(hn::Not(hn::Lt(ints(b), ints(a))));
}

/// The sine or the cosine. The C library takes the lanes that are beyond the range of Highway's.
template <Op kOp>
HWY_INLINE Floats wave(Floats x) {
  constexpr float kFarthest = 39000;
  const auto is_near = hn::Le(hn::Abs(x), splat(kFarthest));
  const Floats near = hn::IfThenElseZero(is_near, x);
  const Floats value = kOp == Op::Sin ? hn::Sin(kFloats, near) : hn::Cos(kFloats, near);
  if (hn::AllTrue(kFloats, is_near)) return value;
  std::array<float, kLanes> lanes;
  store(hn::IfThenElse(is_near, splat(0), x), lanes.data());
  for (float& lane : lanes) lane = kOp == Op::Sin ? std::sin(lane) : std::cos(lane);
  return hn::IfThenElse(is_near, value, load(lanes.data()));
}

HWY_INLINE Floats same_bits(Floats a) { return a; }
HWY_INLINE Floats int_to_float(Floats a) { return hn::ConvertTo(kFloats, ints(a)); }
HWY_INLINE Floats float_to_int(Floats a) {
  return bits_of(hn::ConvertTo(kInts, hn::IfThenZeroElse(hn::IsNaN(a), a)));
}
HWY_INLINE Floats int_to_bool(Floats a) { return on_ints<Op::NotEqual>(a, splat(0)); }
HWY_INLINE Floats float_to_bool(Floats a) { return on_floats<Op::NotEqual>(a, splat(0)); }

HWY_INLINE Floats choose(Floats condition, Floats a, Floats b) {
  return hn::IfThenElse(hn::RebindMask(kFloats, hn::Eq(ints(condition), hn::Zero(kInts))), b, a);
}

HWY_INLINE Floats random_word(Floats key0, Floats key1, Floats counter0, Floats counter1) {
  Words low = words(counter0);
  Words high = words(counter1);
  threefry(VectorWordOps{}, words(key0), words(key1), low, high);
  return bits_of(hn::Xor(low, high));
}

/// Applies `kFunction` to the inputs that `kInputs` names.
template <auto kFunction, int... kInputs>
void map_vectors(const Instruction& instruction, float* const* operands, const Tile& tile) {
  constexpr int kArity = std::max({kInputs...}) + 1;
  // A scalar is spread over one vector, which a mask on the index then reads every time.
  HWY_ALIGN std::array<float, kArity * kLanes> spread;
  std::array<const float*, kArity> inputs;
  std::array<int64_t, kArity> masks;
#pragma GCC unroll 4
  for (int k = 0; k < kArity; ++k) {
    inputs[k] = operands[instruction.inputs[k]];
    masks[k] = -1;
    if ((instruction.scalar_inputs >> k & 1U) == 0) continue;
    store(splat_bits(inputs[k]), &spread[k * kLanes]);
    inputs[k] = &spread[k * kLanes];
    masks[k] = 0;
  }
  float* const output = operands[instruction.output];
  const int64_t exact = instruction.count(tile);
  const int64_t count = instruction.is_output_padded ? round_up(exact, kLanes) : exact;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    store(kFunction(load(inputs[kInputs] + (i & masks[kInputs]))...), output + i);
  if (i < count)
    store_up_to(count - i, kFunction(load(inputs[kInputs] + (i & masks[kInputs]))...), output + i);
}

/// For rare ops, which the C library computes one value at a time.
template <Op kOp, class T>
void map_scalars(const Instruction& instruction, float* const* operands, const Tile& tile) {
  const auto operand = [&](int k, int64_t i) {
    T value;
    std::memcpy(
        &value,
        operands[instruction.inputs[k]] + ((instruction.scalar_inputs >> k & 1U) != 0 ? 0 : i),
        sizeof value);
    return static_cast<double>(value);
  };
  for (int64_t i = 0; i < instruction.count(tile); ++i) {
    double result = operand(0, i);
    if (kOp == Op::Round) result = std::nearbyint(result);
    if (kOp == Op::Pow) result = std::pow(result, operand(1, i));
    if (kOp == Op::Rem && (std::is_floating_point_v<T> || operand(1, i) != 0))
      result = std::fmod(result, operand(1, i));
    const auto narrowed = static_cast<T>(result);
    std::memcpy(operands[instruction.output] + i, &narrowed, sizeof narrowed);
  }
}

inline void count_up(const Instruction& instruction, float* const* operands, const Tile& tile) {
  const int64_t first = instruction.first(tile);
  const int64_t count = instruction.count(tile);
  Words values = hn::Iota(kWords, static_cast<uint32_t>(first));
  for (int64_t i = 0; i < count; i += kLanes) {
    store_up_to(count - i, bits_of(values), operands[instruction.output] + i);
    values = hn::Add(values, hn::Set(kWords, kLanes));
  }
}

template <bool kFloat, int kLastInput, Op... kOps>
Instruction::Function find_among(Op op) {
  Instruction::Function found = nullptr;
  if constexpr (kFloat) {
    ((found = op == kOps ? map_vectors<on_floats<kOps>, 0, kLastInput> : found), ...);
  } else {
    ((found = op == kOps ? map_vectors<on_ints<kOps>, 0, kLastInput> : found), ...);
  }
  return found;
}

inline Instruction::Function find_conversion(DType from, DType to) {
  if (to == DType::Bool)
    return is_float(from) ? map_vectors<float_to_bool, 0> : map_vectors<int_to_bool, 0>;
  // Registers hold all floats alike, so a chain need only move them, and perhaps round.
  if (is_float(from) && is_float(to)) return nullptr;
  if (is_float(from) == is_float(to)) return map_vectors<same_bits, 0>;
  return is_float(to) ? map_vectors<int_to_float, 0> : map_vectors<float_to_int, 0>;
}

/// Null for the ops that chains run.
inline Instruction::Function find_elementwise(Op op, DType operand, DType result) {
  using enum Op;
  switch (op) {
    case Iota: return count_up;
    case Convert: return find_conversion(operand, result);
    case Bitcast:
    case StopGradient: return map_vectors<same_bits, 0>;

    case Threefry: return map_vectors<random_word, 0, 1, 2, 3>;
    case Sin: return map_vectors<wave<Sin>, 0>;
    case Cos: return map_vectors<wave<Cos>, 0>;
    case Round: return map_scalars<Round, float>;
    case Pow: return map_scalars<Pow, float>;
    case Rem: return is_float(operand) ? map_scalars<Rem, float> : map_scalars<Rem, int32_t>;
    default: break;
  }
  const Instruction::Function unary =
      is_float(operand) ? find_among<true, 0, Sign, Exp, Expm1, Log, Log1p, Rsqrt, Tanh, Sigmoid,
                                     Erf, Gelu, GeluSlope, Floor>(op)
                        : find_among<false, 0, Neg, Abs, Sign>(op);
  if (unary != nullptr) return unary;
  return is_float(operand) ? find_among<true, 1, Max, Min, NotEqual>(op)
                           : find_among<false, 1, Add, Sub, Mul, Max, Min, And, Or, Xor, ShiftLeft,
                                        ShiftRight, Equal, NotEqual, Less, LessEqual>(op);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
