#include <cmath>

#include "backend/reference/interpreter.h"
#include "core/convert.h"
#include "core/fail.h"
#include "graph/op_rules.h"

namespace lockstep::reference {
namespace {

uint32_t word(double number) { return static_cast<uint32_t>(static_cast<int64_t>(number)); }

double wrapped(uint32_t bits) { return static_cast<int32_t>(bits); }

double truth(bool condition) { return condition ? 1 : 0; }

}  // namespace

double round_to(DType dtype, double number) {
  switch (dtype) {
    case DType::Bool: return truth(number != 0);
    case DType::Int32: return wrapped(word(number));
    case DType::BFloat16: return round_to_bfloat16(static_cast<float>(number));
    case DType::Float32: return static_cast<float>(number);
    default: return number;
  }
}

double apply_elementwise(Op op, DType dtype, double a, double b, double c) {
  const bool integer = dtype == DType::Int32;
  switch (op) {
    case Op::Convert:
      if (!integer) return a;
      return std::isnan(a) ? 0 : std::clamp<double>(a, INT32_MIN, INT32_MAX);
    case Op::StopGradient: return a;
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Sign: return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case Op::Exp: return std::exp(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log: return std::log(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Rsqrt: return 1 / std::sqrt(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Sigmoid: return 1 / (1 + std::exp(-a));
    case Op::Erf: return std::erf(a);
    case Op::Floor: return std::floor(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return integer ? wrapped(word(a) * word(b)) : a * b;
    case Op::Div: return a / b;
    case Op::Rem: return integer && b == 0 ? a : std::fmod(a, b);
    case Op::Pow: return std::pow(a, b);
    case Op::Max: return a > b || std::isnan(a) ? a : b;
    case Op::Min: return a < b || std::isnan(a) ? a : b;
    case Op::And: return wrapped(word(a) & word(b));
    case Op::Or: return wrapped(word(a) | word(b));
    case Op::Xor: return wrapped(word(a) ^ word(b));
    case Op::ShiftLeft: return wrapped(word(a) << word(b) % 32);
    case Op::ShiftRight: return wrapped(word(a) >> word(b) % 32);
    case Op::Equal: return truth(a == b);
    case Op::NotEqual: return truth(a != b);
    case Op::Less: return truth(a < b);
    case Op::LessEqual: return truth(a <= b);
    case Op::Select: return a != 0 ? b : c;
    default: fail("the reference device cannot run {}", rules_of(op).name);
  }
}

}  // namespace lockstep::reference
