#include "ops/attention_masks.h"

#include <cmath>

#include "ops/attention.h"
#include "ops/families.h"
#include "ops/score_view.h"

namespace lockstep {
namespace {

/// Whether a tensor of four axes varies along neither the heads nor `other`.
bool is_line(const Tensor& x, int other) {
  return x.defined() && x.dim(ScoreView::kHeads) == 1 && x.dim(other) == 1;
}
bool is_of_queries(const Tensor& x) { return is_line(x, ScoreView::kKeys); }
bool is_of_keys(const Tensor& x) { return is_line(x, ScoreView::kQueries); }

/// Whether each value is known to be 0 or 1.
bool is_flags(const ScoreView& x) {
  return x.dtype() == DType::Bool || x.number() == 1.0 ||
         (x.op() == Op::Convert && is_flags(x.operand(0)));
}

bool is_positions(const ScoreView& x) { return x.op() == Op::Iota && x.dtype() == DType::Int32; }

/// Int32 in the order of x. A NaN becomes `nan`.
Tensor as_ranks(const Tensor& x, int32_t nan) {
  if (!is_float(x.dtype())) return cast(x, DType::Int32);
  const Tensor bits = bitcast(cast(abs(stop_gradient(x)), DType::Float32), DType::Int32);
  return where(is_nan(x), nan, where(x < 0, -bits, bits));
}

Tensor line_of(int32_t value) { return full({1, 1, 1, 1}, value, DType::Int32); }

Visibility both(Visibility a, const Visibility& b) {
  append(a.bounds, b.bounds);
  if (b.rest.defined()) a.rest = a.rest.defined() ? logical_and(a.rest, b.rest) : b.rest;
  return a;
}

/// For a Bool tensor that cannot be taken apart.
Visibility as_it_is(const Tensor& seen) {
  if (is_of_keys(seen)) return {{Visibility::Bound{line_of(0), 1 - cast(seen, DType::Int32)}}};
  if (is_of_queries(seen)) return {{Visibility::Bound{cast(seen, DType::Int32), line_of(1)}}};
  return {{}, seen};
}

/// What `visibility` allows, and also whatever a Bool line does.
Visibility either(Visibility visibility, const Tensor& line) {
  for (auto& [limits, levels] : visibility.bounds) {
    if (is_of_keys(line)) {
      levels = where(line, INT32_MIN, levels);
    } else {
      limits = where(line, INT32_MAX, limits);
    }
  }
  if (visibility.rest.defined()) visibility.rest = logical_or(visibility.rest, line);
  return visibility;
}

/// a <= b, where one is of the queries and the other of the keys.
Visibility at_most(const Tensor& a, const Tensor& b) {
  const Tensor low = as_ranks(a, INT32_MAX);
  const Tensor high = as_ranks(b, INT32_MIN);
  if (is_of_keys(a) && is_of_queries(b)) return {{Visibility::Bound{high, low}}};
  return {{Visibility::Bound{bitwise_not(low), bitwise_not(high)}}};
}

class MaskReader {
 public:
  /// Where x is above the `given` floor; without one, where it is not 0.
  Visibility read(const ScoreView& x, const std::optional<double>& given = {}) {
    const double floor = given.value_or(0);
    const bool has_floor = given && !(floor >= 0 && floor < 1 && is_flags(x));
    if (!has_floor && x.number().value_or(0) != 0) return {};
    const Tensor line = as_line(x);
    if (!line.defined() && steps_left_-- > 0) {
      if (const std::optional<Visibility> found = has_floor ? above(x, floor) : nonzero(x))
        return *found;
    }
    const Tensor values = line.defined() ? line : x.tensor();
    return as_it_is(has_floor ? values > floor : cast(values, DType::Bool));
  }

 private:
  using Found = std::optional<Visibility>;

  /// x as a tensor of the queries alone or of the keys alone, if it is one in disguise.
  static Tensor as_line(const ScoreView& x, int depth = 0) {
    constexpr int kDeepest = 4;
    if (x.has(ScoreView::kHeads)) return {};
    if (!x.has(ScoreView::kQueries) || !x.has(ScoreView::kKeys)) return x.tensor();
    if (depth == kDeepest || (x.op() != Op::CumSum && !rules_of(x.op()).elementwise)) return {};
    TensorList lines;
    Shape shape{1, 1, 1, 1};
    const int operands = x.op() == Op::Select ? 3 : contains(kBinary, x.op()) ? 2 : 1;
    if (operands == 1 && x.op() != Op::CumSum && x.op() != Op::Convert) return {};
    for (int i = 0; i < operands; ++i) {
      if (!lines.emplace_back(as_line(x.operand(i), depth + 1)).defined()) return {};
      shape = broadcast_shapes(shape, lines.back().shape());
    }
    Attributes attributes = x.attributes();
    if (auto* axes = std::get_if<Axes>(&attributes)) {
      const auto axis =
          static_cast<int>(std::ranges::find(x.places(), axes->front()) - x.places().begin());
      if (axis > ScoreView::kKeys) return {};
      shape[axis] = x.size(axis);
      *axes = {axis};
    }
    if (shape[ScoreView::kQueries] > 1 && shape[ScoreView::kKeys] > 1) return {};
    for (Tensor& line : lines) line = broadcast_to(line, shape);
    return emit(x.op(), lines, attributes);
  }

  Found above(const ScoreView& x, double floor) {
    if (x.op() != Op::Min) return std::nullopt;
    return read_both(x, floor);
  }

  Visibility read_both(const ScoreView& x, std::optional<double> floor = {}) {
    const Visibility first = read(x.operand(0), floor);
    return both(first, read(x.operand(1), floor));
  }

  Found nonzero(const ScoreView& x) {
    switch (x.op()) {
      case Op::Convert:
        if (x.dtype() == DType::Bool || is_flags(x.operand(0))) return read(x.operand(0));
        return std::nullopt;
      case Op::NotEqual: return x.operand(1).number() == 0.0 ? Found(read(x.operand(0))) : Found();
      case Op::Select: return x.operand(2).number() == 0.0 ? Found(read_both(x)) : Found();
      case Op::And:
      case Op::Mul:
        return is_flags(x.operand(0)) && is_flags(x.operand(1)) ? Found(read_both(x)) : Found();
      case Op::Or:
      case Op::Min: return with_line(x);
      case Op::Equal:
      case Op::Less:
      case Op::LessEqual: return compared(x.op(), x.operand(0), x.operand(1));
      default: return std::nullopt;
    }
  }

  /// An Or or a Min of flags and something else, as a prefix or a padding mask is.
  Found with_line(const ScoreView& x) {
    const bool are_flags = is_flags(x.operand(0)) && is_flags(x.operand(1));
    if (x.op() == Op::Min && are_flags) return read_both(x);
    for (int side = 0; side < 2; ++side) {
      const Tensor line = as_line(x.operand(side));
      const ScoreView flags = x.operand(1 - side);
      if (!line.defined() || !is_flags(flags)) continue;
      const Tensor is_set = cast(line, DType::Bool);
      if (x.op() == Op::Or) return are_flags ? Found(either(read(flags), is_set)) : Found();
      return both(either(read(flags), logical_not(line >= 0)), as_it_is(is_set));
    }
    return std::nullopt;
  }

  Found compared(Op op, const ScoreView& a, const ScoreView& b) {
    const Tensor left = as_line(a);
    const Tensor right = as_line(b);
    if (left.defined() && right.defined()) return of_lines(op, left, right);
    if (op == Op::Equal) return std::nullopt;
    const int strict = op == Op::Less ? 1 : 0;
    if (const std::optional<double> most = b.number()) return distance(a, 1, *most - strict);
    const std::optional<double> least = a.number();
    if (!least) return std::nullopt;
    if (Found found = distance(b, -1, -*least - strict)) return found;
    return op == Op::Less ? Found(read(b, *least)) : Found();
  }

  static Found of_lines(Op op, const Tensor& a, const Tensor& b) {
    const bool cross = (is_of_keys(a) && is_of_queries(b)) || (is_of_queries(a) && is_of_keys(b));
    if (!cross || size_of(a.dtype()) > 4 || a.dtype() == DType::UInt32) return std::nullopt;
    if (op == Op::LessEqual) return at_most(a, b);
    if (op == Op::Equal) return both(at_most(a, b), at_most(b, a));
    const Tensor high = as_ranks(b, INT32_MIN);
    return both(at_most(as_ranks(a, INT32_MAX), high - 1), as_it_is(high > INT32_MIN));
  }

  /// sign * x <= most, where x is the difference of two positions, or its size. Those cannot wrap.
  static Found distance(const ScoreView& x, int sign, double most) {
    constexpr double kFarthest = 1 << 30;
    if (x.op() == Op::Abs && sign > 0) {
      const Found ahead = distance(x.operand(0), 1, most);
      const Found behind = distance(x.operand(0), -1, most);
      return ahead && behind ? Found(both(*ahead, *behind)) : Found();
    }
    if (x.op() != Op::Sub || !is_positions(x.operand(0)) || !is_positions(x.operand(1)) ||
        std::abs(most) > kFarthest)
      return std::nullopt;
    return of_lines(Op::LessEqual, x.operand(sign > 0 ? 0 : 1).tensor(),
                    x.operand(sign > 0 ? 1 : 0).tensor() + static_cast<int64_t>(most));
  }

  static constexpr std::array kBinary = {Op::Add,  Op::Sub,       Op::Mul,   Op::Max,
                                         Op::Min,  Op::And,       Op::Or,    Op::Xor,
                                         Op::Less, Op::LessEqual, Op::Equal, Op::NotEqual};
  /// A mask may use one part many times over.
  int steps_left_ = 64;
};

}  // namespace

Visibility factor_masks(const TensorList& masks) {
  Visibility all;
  for (const Tensor& mask : masks)
    all = both(all, MaskReader().read(ScoreView(mask, {0, 1, 2, 3}, true)));
  for (; count_of(all.bounds) > kMostAttentionBounds; all.bounds.pop_back())
    all = both(all, {{}, all.bounds.back().levels <= all.bounds.back().limits});
  return all;
}

}  // namespace lockstep
