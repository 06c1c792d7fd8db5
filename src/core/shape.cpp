#include "core/fail.h"
#include "core/numbers.h"

namespace lockstep {

int normalize_axis(int axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} does not exist in a value of {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

int64_t Shape::dim(int axis) const { return (*this)[normalize_axis(axis, rank())]; }

int64_t Shape::elements() const {
  int64_t product = 1;
  for (const int64_t size : *this) {
    require(size >= 0, "shape {} has an unknown or negative size", *this);
    require(!__builtin_mul_overflow(product, size, &product), "shape {} is too large", *this);
  }
  return product;
}

Shape Shape::with(int axis, int64_t size) const {
  Shape changed = *this;
  changed[normalize_axis(axis, rank())] = size;
  return changed;
}

Shape Shape::axes(int first, int last) const {
  if (first < 0) first += rank();
  if (last < 0) last += rank();
  require(first >= 0 && first <= last && last <= rank(), "shape {} has no axes {} to {}", *this,
          first, last);
  return {begin() + first, begin() + last};
}

Shape operator+(const Shape& a, const Shape& b) {
  Shape joined = a;
  append(joined, b);
  return joined;
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape)
    sizes.push_back(size == kUnknown ? "None" : std::to_string(size));
  return "(" + join(sizes) + (shape.rank() == 1 ? ",)" : ")");
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (int axis = shape.rank() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Shape resolve_reshape(const Shape& original, const Shape& wanted) {
  Shape resolved = wanted;
  const auto open = std::find(resolved.begin(), resolved.end(), kUnknown);
  if (open != resolved.end()) {
    *open = 1;
    *open = original.elements() / std::max<int64_t>(resolved.elements(), 1);
  }
  require(resolved.elements() == original.elements(), "cannot reshape {} to {}", original, wanted);
  return resolved;
}

bool compatible(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](int64_t x, int64_t y) { return x == y || x == kUnknown || y == kUnknown; });
}

}  // namespace lockstep
