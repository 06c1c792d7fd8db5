#pragma once

#include "lockstep/ops/elementwise.h"

namespace lockstep {

// Indices are integers, and negative ones count from the end. One that is out of range makes the
// step fail, as `check` does.

/// The axes of `indices` take the place of `axis`.
Tensor take(const Tensor& x, const Tensor& indices, int axis = 0);
/// `indices` has the rank of x, and its other axes broadcast with those of x.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis = -1);
/// The last axis of `indices` holds positions along the first axes of x.
Tensor gather_nd(const Tensor& x, const Tensor& indices);

/// How an update meets what is there. Of several that replace one element, the last wins.
enum class Scatter : std::uint8_t { Replace, Add, Max, Min };

// x, with `updates` where the three functions above would read. They broadcast to that shape.
Tensor scatter(const Tensor& x, const Tensor& indices, const Operand& updates,
               Scatter mode = Scatter::Replace, int axis = 0);
Tensor scatter_along_axis(const Tensor& x, const Tensor& indices, const Operand& updates,
                          Scatter mode = Scatter::Replace, int axis = -1);
Tensor scatter_nd(const Tensor& x, const Tensor& indices, const Operand& updates,
                  Scatter mode = Scatter::Replace);

/// Row s is the sum of the rows of x whose id is s. Ids run from 0 to `segments` - 1.
Tensor segment_sum(const Tensor& x, const Tensor& ids, std::int64_t segments);
/// An empty segment has the dtype's lowest value.
Tensor segment_max(const Tensor& x, const Tensor& ids, std::int64_t segments);

/// The block of `shape` at `starts`: one for each axis, each a number or an integer scalar.
Tensor dynamic_slice(const Tensor& x, const std::vector<Operand>& starts, const Shape& shape);
/// x with such a block replaced. It takes the memory of x if nothing reads x afterwards.
Tensor dynamic_update_slice(const Tensor& x, const std::vector<Operand>& starts,
                            const Tensor& update);

// Sorting keeps equal values in their order, and takes NaN as the largest.
Tensor sort(const Tensor& x, int axis = -1, bool descending = false);
Tensor argsort(const Tensor& x, int axis = -1, bool descending = false);

struct TopK {
  Tensor values;
  Tensor indices;
};
/// The k largest along the last axis, the largest first.
TopK top_k(const Tensor& x, std::int64_t k);

}  // namespace lockstep
