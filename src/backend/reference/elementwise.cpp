#include <cmath>

#include "backend/reference/kernels.h"
#include "graph/op_rules.h"

namespace lockstep::reference {
namespace {

double of_floats(Op op, double a, double b) {
  switch (op) {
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
    case Op::Sub: return a - b;
    case Op::Div: return a / b;
    case Op::Rem: return std::fmod(a, b);
    case Op::Pow: return std::pow(a, b);
    case Op::Atan2: return std::atan2(a, b);
    default: fail("{} does not take floats", rules_of(op).name);
  }
}

// Division follows XLA where C++ would trap: x / 0 has all bits set, and x % 0 is x.
template <class T>
T of_integers(Op op, T a, T b, int64_t width) {
  const auto minus_one = static_cast<T>(-1);
  const bool negates = std::is_signed_v<T> && b == minus_one;
  const uint64_t bits = static_cast<uint64_t>(a) & (UINT64_MAX >> (64 - 8 * width));
  switch (op) {
    case Op::Neg: return times(a, minus_one);
    case Op::Abs: return a > 0 ? a : times(a, minus_one);
    case Op::Sign: return a == 0 ? 0 : a > 0 ? 1 : minus_one;
    case Op::Sub: return plus(a, times(b, minus_one));
    case Op::Div: return b == 0 ? minus_one : negates ? times(a, b) : a / b;
    case Op::Rem: return b == 0 ? a : negates ? 0 : a % b;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::ShiftLeft: return static_cast<T>(bits << (b & 63));
    case Op::ShiftRight: return static_cast<T>(bits >> (b & 63));
    default: fail("{} does not take integers", rules_of(op).name);
  }
}

template <class T>
T of_numbers(Op op, T a, T b, int64_t width) {
  switch (op) {
    case Op::StopGradient: return a;
    case Op::Add: return plus(a, b);
    case Op::Mul: return times(a, b);
    case Op::Max: return larger(a, b);
    case Op::Min: return a < b || std::isnan(a) ? a : b;
    case Op::Equal: return a == b ? 1 : 0;
    case Op::NotEqual: return a != b ? 1 : 0;
    case Op::Less: return a < b ? 1 : 0;
    case Op::LessEqual: return a <= b ? 1 : 0;
    default: break;
  }
  if constexpr (std::is_floating_point_v<T>) {
    return of_floats(op, a, b);
  } else {
    return of_integers(op, a, b, width);
  }
}

template <class T>
void map_numbers(const Task& task) {
  constexpr int64_t kBlock = 1024;
  const int64_t size = task.output.size();
  const int64_t width = task.inputs[0].width();
  for (int64_t first = 0; first < size; first += kBlock) {
    const int64_t count = std::min(kBlock, size - first);
    std::vector<T> a = load<T>(task.inputs[0], first, count);
    if (task.node.op != Op::Convert) {
      const std::vector<T> b = load<T>(task.inputs.back(), first, count);
      for (int64_t i = 0; i < count; ++i) a[i] = of_numbers(task.node.op, a[i], b[i], width);
    }
    store(a, task.output, first);
  }
}

void choose_elements(const Task& task) {
  const int64_t width = task.output.width();
  for (int64_t i = 0, size = task.output.size(); i < size; ++i) {
    const View& chosen = task.inputs[task.inputs[0].data[i] != std::byte{0} ? 1 : 2];
    std::copy_n(chosen.data + i * width, width, task.output.data + i * width);
  }
}

}  // namespace

bool compute_elementwise(const Task& task) {
  const Op op = task.node.op;
  if (!rules_of(op).elementwise) return false;
  const DType result = task.output.type.dtype;
  if (op == Op::Select) {
    choose_elements(task);
  } else if (op == Op::Bitcast) {
    std::copy_n(task.inputs[0].data, byte_size(task.output.type), task.output.data);
  } else {
    with_number_type(is_float(result) ? result : task.inputs[0].type.dtype,
                     [&]<class T>(T) { map_numbers<T>(task); });
  }
  return true;
}

}  // namespace lockstep::reference
