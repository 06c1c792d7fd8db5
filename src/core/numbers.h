#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>

#include "lockstep/array.h"

namespace lockstep {

using std::int32_t;
using std::int64_t;
using std::size_t;
using std::uint32_t;
using std::uint64_t;

/// Bytes that are readable past the end of every Array, so that kernels can load whole vectors.
inline constexpr size_t kArraySlack = 64;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }
/// Part `part` of `parts` of a range starts here.
constexpr int64_t part_start(int64_t size, int64_t part, int64_t parts) {
  return size * part / parts;
}

template <class Range>
int count_of(const Range& range) {
  return static_cast<int>(std::size(range));
}

template <class Range, class T>
bool contains(const Range& range, const T& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

template <class T, class Range>
void append(std::vector<T>& list, const Range& more) {
  list.insert(list.end(), std::begin(more), std::end(more));
}

/// An axis in [0, rank). Negative axes count from the end.
int normalize_axis(int axis, int rank);
/// The distance in elements between neighbours along each axis of a row-major array.
Shape strides_of(const Shape& shape);
/// `wanted` with its -1, if any, filled in so that it has as many elements as `original`.
Shape resolve_reshape(const Shape& original, const Shape& wanted);
/// Whether the shapes agree wherever both are known.
bool compatible(const Shape& a, const Shape& b);

}  // namespace lockstep
