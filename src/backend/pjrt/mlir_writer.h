#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backend/device.h"

namespace lockstep::pjrt {

struct MlirValue {
  std::string name;
  Type type;
};
using MlirValues = std::vector<MlirValue>;

std::string mlir_type(const Type& type);
std::string mlir_names(const MlirValues& values);
std::string mlir_types(const MlirValues& values);
/// "%a: type, %b: type"
std::string mlir_arguments(const MlirValues& values);

/// Writes StableHLO text, an op at a time.
class MlirWriter {
 public:
  explicit MlirWriter(MatmulPrecision precision = MatmulPrecision::Highest)
      : precision_(precision) {}

  /// That of a product. Accelerators would round float32 unless told not to.
  std::string precision_for(DType dtype) const;
  MlirValue fresh(const Type& type);
  void line(const std::string& code) { code_ += code + "\n"; }
  const std::string& code() const { return code_; }

  /// `%r = HEAD : (operand types) -> type`, where "$" in the head stands for the operands.
  MlirValue op(const Type& type, std::string head, const MlirValues& operands);
  /// A StableHLO op with no attributes, whose result has the type of its last operand.
  MlirValue simple(const std::string& name, const MlirValues& operands);
  MlirValue constant(const Array& value);
  MlirValue scalar(double value, DType dtype) { return constant(Array::full({}, value, dtype)); }
  MlirValue reshape(const MlirValue& x, const Shape& shape);
  MlirValue transpose(const MlirValue& x, const Axes& order);
  MlirValue convert(const MlirValue& x, DType dtype);
  MlirValue compare(const std::string& direction, const MlirValue& a, const MlirValue& b);
  /// A region that combines two scalars with `operation`, such as "add" or "compare GE,".
  std::string combiner(const std::string& operation, DType dtype, DType result);

  struct Region {
    Types parameters;
    std::function<MlirValues(const MlirValues&)> write;
  };
  MlirValues with_regions(const std::string& name, const MlirValues& operands, const Types& results,
                          const std::vector<Region>& regions, const std::string& attributes = "");
  /// A `while` over `carried`. The two functions write its condition and its body.
  MlirValues loop(const MlirValues& carried,
                  const std::function<MlirValue(const MlirValues&)>& condition,
                  const std::function<MlirValues(const MlirValues&)>& body);
  /// Item `index` along the first axis, and the same array with that item replaced.
  MlirValue item(const MlirValue& stacked, const MlirValue& index);
  MlirValue with_item(const MlirValue& stacked, const MlirValue& index, const MlirValue& value);
  /// `a` if the scalar `condition` holds, and else `b`.
  MlirValue choose(const MlirValue& condition, const MlirValue& a, const MlirValue& b) {
    return simple("select", {condition, a, b});
  }
  /// The attributes of a collective over all replicas.
  std::string among(int replicas);
  MlirValue zeros(const Type& type);
  MlirValue iota(const Shape& shape, int axis);

 private:
  MlirValues item_start(const MlirValue& index, int rank);

  MatmulPrecision precision_;
  std::string code_;
  int next_ = 0;
};

/// An argument or a result of a program, as one replica has it.
struct Port {
  MlirValue value;
  /// Without one, all replicas have the same.
  std::optional<int> split_axis{};
  /// The result that takes over this argument's memory.
  std::optional<int> donated_to{};
};
/// The module in which each replica runs the code of `out`.
std::string write_module(MlirWriter& out, const std::vector<Port>& arguments,
                         const std::vector<Port>& results, int replicas);
/// Writes the nodes of a graph of primitives, and returns its results.
MlirValues write_graph(MlirWriter& out, const Graph& graph, const MlirValues& arguments,
                       int replicas);
MlirValues write_bodies(MlirWriter& out, const Node& node, const MlirValues& inputs,
                        const Types& types, int replicas);
/// Gathers, scatters, blocks and sorting. Nothing, for any other op.
std::optional<MlirValue> write_indexing(MlirWriter& out, const Node& node, const MlirValues& inputs,
                                        const Type& type);
MlirValues write_cudnn_attention(MlirWriter& out, const Node& node, const MlirValues& inputs,
                                 const Types& types);
/// Convolutions and pooling.
MlirValue write_windowed(MlirWriter& out, const Node& node, const MlirValues& inputs,
                         const Type& type);
/// "first, first + 1, ..., end - 1"
std::string counting(int first, int end);

}  // namespace lockstep::pjrt
