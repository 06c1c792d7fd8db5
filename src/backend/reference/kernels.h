#pragma once

#include <cmath>

#include "core/convert.h"
#include "graph/graph.h"

// The plainest loop for each primitive, on any dtype. Floats are computed in double and rounded
// once. These are the reference device, and what the CPU runs where it has no tuned kernel.
namespace lockstep::reference {

/// Row-major elements that belong to someone else.
struct View {
  std::byte* data;
  Type type;

  const Shape& shape() const { return type.shape; }
  int64_t size() const { return type.shape.elements(); }
  int64_t width() const { return static_cast<int64_t>(size_of(type.dtype)); }
};

/// One node at work. Only a DynamicUpdate's output may be its first operand.
struct Task {
  const Node& node;
  std::vector<View> inputs;
  View output;
};

/// For any primitive with one output, no bodies and no other replica.
void compute(const Task& task);

// One for each file. They return false for an op of another.
bool compute_elementwise(const Task& task);
bool compute_movement(const Task& task);
bool compute_indexing(const Task& task);
bool compute_contraction(const Task& task);

/// Calls `action` with a number of the type that a dtype is computed in.
template <class Action>
void with_number_type(DType dtype, const Action& action) {
  if (is_float(dtype)) return action(double{});
  dtype == DType::UInt64 ? action(uint64_t{}) : action(int64_t{});
}

template <class T>
using Stored = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;

template <class T>
std::vector<T> load(const View& view, int64_t first = 0, int64_t count = -1) {
  std::vector<T> numbers(count < 0 ? view.size() : count);
  load_values(view.data + first * view.width(), view.type.dtype,
              reinterpret_cast<Stored<T>*>(numbers.data()), std::ssize(numbers));
  return numbers;
}

template <class T>
void store(const std::vector<T>& numbers, const View& view, int64_t first = 0) {
  store_values(reinterpret_cast<const Stored<T>*>(numbers.data()), view.data + first * view.width(),
               view.type.dtype, std::ssize(numbers));
}

/// Integers wrap.
template <class T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <class T>
T plus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <class T>
T times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

/// NaN wins.
template <class T>
T larger(T a, T b) {
  return a > b || std::isnan(a) ? a : b;
}

/// What a sum, or else a maximum, starts from.
template <class T>
T identity_of(bool sums, DType dtype) {
  return sums ? T{} : load<T>({lowest_of(dtype).bytes(), {dtype, {}}}).front();
}

}  // namespace lockstep::reference
