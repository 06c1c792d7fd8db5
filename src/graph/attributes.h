#pragma once

#include <array>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "core/numbers.h"

namespace lockstep {

class Graph;
using Axes = std::vector<int>;

struct Type {
  DType dtype = DType::Float32;
  Shape shape{};

  bool operator==(const Type&) const = default;
};

struct SliceSpec {
  int axis = 0;
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;
};

/// The adjoint of a slice: zeros of `size` along the axis, with the operand at start + i * step.
struct PadSpec {
  int axis = 0;
  int64_t start = 0;
  int64_t size = 0;
  int64_t step = 1;
};

struct MatMulSpec {
  bool transpose_a = false;
  bool transpose_b = false;
};

/// How a window slides along one axis of an image.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;

  /// Where a tap of a window falls. Outside [0, input) is padding.
  int64_t source(int64_t window, int64_t tap) const {
    return window * stride + tap * dilation - pad_before;
  }
  bool inside(int64_t position) const { return position >= 0 && position < input; }
  /// Negative where the last window ends before the input does.
  int64_t pad_after() const { return source(output - 1, size - 1) + 1 - input; }
};

struct Window {
  WindowAxis height;
  WindowAxis width;
  int64_t groups = 1;
};

/// Whether each channel has one filter of its own.
inline bool is_depthwise(const Window& window, const Shape& kernel) {
  return window.groups > 1 && kernel[2] == 1 && kernel[3] == window.groups;
}

/// Operands, and the body's parameters: carries, sequences, then values that stay the same.
/// Results: carries, then outputs.
struct ScanSpec {
  std::shared_ptr<const Graph> body;
  int carries = 0;
  int sequences = 0;
  bool reverse = false;
};

/// A body that runs on slice after slice of the batch.
///
/// Operands: values that are cut along their first axis, then fixed ones. Outputs: sums over the
/// slices, then values that are put together from them. The body's parameters: one for each output,
/// which its result replaces; the slice's first row; then the operands.
struct SlicedSpec {
  std::shared_ptr<const Graph> body;
  /// For a last slice with fewer rows.
  std::shared_ptr<const Graph> last_body;
  int sums = 0;
  int sliced_inputs = 0;
  int64_t rows = 0;
  int64_t slice_rows = 0;
  /// The first slice of each run, then their number. A run is summed in order, and then the runs
  /// are.
  std::vector<int64_t> run_starts{};
};

struct NormalizeSpec {
  Axes axes;
  double epsilon = 0;
};

using Attributes = std::variant<std::monostate, Type, DType, Shape, Axes, Array, SliceSpec, PadSpec,
                                MatMulSpec, Window, ScanSpec, SlicedSpec, NormalizeSpec>;

std::string to_string(const Type& type);
/// Complete, except for the values of a large constant and the body of a scan.
std::string describe(const Attributes& attributes);

}  // namespace lockstep
