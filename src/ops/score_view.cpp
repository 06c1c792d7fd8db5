#include "ops/score_view.h"

#include "ops/families.h"

namespace lockstep {
namespace {

Axes long_axes_of(const Shape& shape) {
  Axes axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

ScoreView::ScoreView(Tensor x, const Places& places, bool is_mask)
    : x_(std::move(x)), places_(places), is_mask_(is_mask) {
  do {
    if (is_mask_) x_ = Trace::outside_of(x_);
    for (int& place : places_) {
      if (place >= 0 && (x_.rank() == 0 || x_.dim(place) == 1)) place = -1;
    }
  } while (step_back());
}

bool ScoreView::step_back() {
  if (op() != Op::Transpose && op() != Op::Reshape && (op() != Op::Broadcast || !is_mask_))
    return false;
  const Tensor before = Trace::operand_of(x_, 0);
  Axes moves = op() == Op::Transpose ? std::get<Axes>(attributes()) : normalize_axes({}, x_.rank());
  if (op() == Op::Reshape) {
    const Axes from = long_axes_of(before.shape());
    const Axes to = long_axes_of(x_.shape());
    if (!std::ranges::equal(from, to, [&](int a, int b) { return before.dim(a) == x_.dim(b); }))
      return false;
    for (size_t i = 0; i < to.size(); ++i) moves[to[i]] = from[i];
  }
  for (int& place : places_) {
    if (place >= 0) place = moves[place];
  }
  x_ = before;
  return true;
}

Tensor ScoreView::tensor() const {
  Axes order;
  for (const int place : places_) {
    if (place >= 0) order.push_back(place);
  }
  const bool is_in_order = std::ranges::is_sorted(order);
  for (int axis = 0; axis < x_.rank(); ++axis) {
    if (!contains(order, axis)) order.insert(order.begin() + std::min(axis, count_of(order)), axis);
  }
  return reshape(is_in_order ? x_ : transpose(x_, order), {size(0), size(1), size(2), size(3)});
}

std::optional<double> ScoreView::number() const {
  const ScoreView plain = as_mask();
  if (plain.op() == Op::Constant && plain.x_.shape().elements() == 1)
    return std::get<Array>(plain.attributes()).item();
  const std::optional<double> before =
      plain.op() == Op::Convert ? plain.operand(0).number() : std::nullopt;
  if (!before) return std::nullopt;
  return Array::full({}, *before, DType::Float64).astype(plain.dtype()).item();
}

// Each value has a type of its own in memory.
bool ScoreView::operator==(const ScoreView& other) const {
  if (&Trace::type_of(x_) == &Trace::type_of(other.x_)) return places_ == other.places_;
  return op() == Op::Convert && other.op() == Op::Convert && dtype() == other.dtype() &&
         operand(0) == other.operand(0);
}

}  // namespace lockstep
