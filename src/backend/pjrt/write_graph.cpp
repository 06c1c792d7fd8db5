#include <cmath>
#include <map>

#include "backend/pjrt/mlir_writer.h"
#include "core/fail.h"
#include "graph/op_rules.h"

namespace lockstep::pjrt {
namespace {

MlirValue write_elementwise(MlirWriter& out, Op op, const MlirValues& in, const Type& type) {
  using enum Op;
  static const std::map<Op, std::string> names = {{Neg, "negate"},
                                                  {Abs, "abs"},
                                                  {Sign, "sign"},
                                                  {Exp, "exponential"},
                                                  {Expm1, "exponential_minus_one"},
                                                  {Log, "log"},
                                                  {Log1p, "log_plus_one"},
                                                  {Sqrt, "sqrt"},
                                                  {Rsqrt, "rsqrt"},
                                                  {Sin, "sine"},
                                                  {Cos, "cosine"},
                                                  {Tanh, "tanh"},
                                                  {Sigmoid, "logistic"},
                                                  {Floor, "floor"},
                                                  {Round, "round_nearest_even"},
                                                  {Add, "add"},
                                                  {Sub, "subtract"},
                                                  {Mul, "multiply"},
                                                  {Div, "divide"},
                                                  {Rem, "remainder"},
                                                  {Pow, "power"},
                                                  {Atan2, "atan2"},
                                                  {Max, "maximum"},
                                                  {Min, "minimum"},
                                                  {And, "and"},
                                                  {Or, "or"},
                                                  {Xor, "xor"},
                                                  {ShiftLeft, "shift_left"},
                                                  {ShiftRight, "shift_right_logical"},
                                                  {Select, "select"}};
  static const std::map<Op, std::string> comparisons = {
      {Equal, "EQ"}, {NotEqual, "NE"}, {Less, "LT"}, {LessEqual, "LE"}};
  if (op == StopGradient) return in[0];
  if (op == Convert) return out.convert(in[0], type.dtype);
  if (op == Bitcast) return out.op(type, "stablehlo.bitcast_convert $", in);
  if (op == Erf) return out.op(type, "\"chlo.erf\"($)", in);
  return comparisons.contains(op) ? out.compare(comparisons.at(op), in[0], in[1])
                                  : out.simple(names.at(op), in);
}

MlirValue write_slice(MlirWriter& out, const SliceSpec& spec, const MlirValue& x,
                      const Type& type) {
  std::vector<std::string> ranges;
  for (const int64_t size : x.type.shape) ranges.push_back(text("0:{}", size));
  ranges[spec.axis] =
      text("{}:{}:{}", spec.start, spec.start + (spec.count - 1) * spec.step + 1, spec.step);
  return out.op(type, text("stablehlo.slice $ [{}]", join(ranges)), {x});
}

MlirValue write_pad(MlirWriter& out, const PadSpec& spec, const MlirValue& x, const Type& type) {
  const auto only = [&](int64_t amount) {
    return join(Shape(type.shape.size(), 0).with(spec.axis, amount));
  };
  const int64_t after = spec.size - spec.start - (x.type.shape[spec.axis] - 1) * spec.step - 1;
  return out.op(type,
                text("stablehlo.pad $, low = [{}], high = [{}], interior = [{}]", only(spec.start),
                     only(after), only(spec.step - 1)),
                {x, out.scalar(0, type.dtype)});
}

MlirValue write_reduction(MlirWriter& out, const Node& node, const MlirValue& x, const Type& type) {
  const auto& axes = node.get<Axes>();
  if (axes.empty()) return x;
  // A long sum would stall in bfloat16.
  const DType dtype = is_half(type.dtype) ? DType::Float32 : type.dtype;
  Shape kept;
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    if (!contains(axes, axis)) kept.push_back(type.shape[axis]);
  }
  const bool summing = node.op == Op::ReduceSum;
  const MlirValue reduced = out.op(
      {dtype, kept},
      text("\"stablehlo.reduce\"($) ({}) {{dimensions = array<i64: {}>}}",
           out.combiner(summing ? "add" : "maximum", dtype, dtype), join(axes)),
      {out.convert(x, dtype), summing ? out.scalar(0, dtype) : out.constant(lowest_of(dtype))});
  return out.convert(out.reshape(reduced, type.shape), type.dtype);
}

// A window as long as the axis, which XLA turns into a parallel scan.
MlirValue write_cumsum(MlirWriter& out, int axis, const MlirValue& x) {
  const Shape& shape = x.type.shape;
  const DType dtype = accumulator_of(x.type.dtype);
  std::vector<std::string> padding(shape.size(), "[0, 0]");
  padding[axis] = text("[{}, 0]", shape[axis] - 1);
  const MlirValue sums =
      out.op({dtype, shape},
             text("\"stablehlo.reduce_window\"($) ({}) {{padding = dense<[{}]> : tensor<{}x2xi64>, "
                  "window_dimensions = array<i64: {}>}}",
                  out.combiner("add", dtype, dtype), join(padding), shape.rank(),
                  join(Shape(shape.size(), 1).with(axis, shape[axis]))),
             {out.convert(x, dtype), out.scalar(0, dtype)});
  return out.convert(sums, x.type.dtype);
}

MlirValue write_matmul(MlirWriter& out, const MatMulSpec& spec, const MlirValues& in,
                       const Type& type) {
  const int rank = type.shape.rank();
  const std::string batch =
      rank > 2 ? text("batching_dims = [{0}] x [{0}], ", counting(0, rank - 2)) : "";
  return out.op(
      type,
      text("stablehlo.dot_general $, {0}contracting_dims = [{1}] x [{2}], precision = [{3}, {3}]",
           batch, rank - (spec.transpose_a ? 2 : 1), rank - (spec.transpose_b ? 1 : 2),
           out.precision_for(type.dtype)),
      in);
}

MlirValue write_single(MlirWriter& out, const Node& node, const MlirValues& in, const Type& type) {
  if (rules_of(node.op).elementwise) return write_elementwise(out, node.op, in, type);
  if (std::optional<MlirValue> found = write_indexing(out, node, in, type)) return *found;
  switch (node.op) {
    case Op::Constant: return out.constant(node.get<Array>());
    case Op::Iota: return out.iota(type.shape, 0);
    case Op::ReplicaId:
      return out.convert(out.op({DType::UInt32, {}}, "\"stablehlo.partition_id\"()", {}),
                         type.dtype);
    case Op::Reshape: return out.reshape(in[0], type.shape);
    case Op::Broadcast:
      return out.op(
          type,
          text("stablehlo.broadcast_in_dim $, dims = [{}]", counting(0, in[0].type.shape.rank())),
          in);
    case Op::Transpose: return out.transpose(in[0], node.get<Axes>());
    case Op::Reverse:
      return out.op(
          type,
          text("\"stablehlo.reverse\"($) {{dimensions = array<i64: {}>}}", join(node.get<Axes>())),
          in);
    case Op::Slice: return write_slice(out, node.get<SliceSpec>(), in[0], type);
    case Op::Pad: return write_pad(out, node.get<PadSpec>(), in[0], type);
    case Op::Concat:
      return out.op(type, text("stablehlo.concatenate $, dim = {}", node.get<Axes>().front()), in);
    case Op::CumSum: return write_cumsum(out, node.get<Axes>().front(), in[0]);
    case Op::ReduceSum:
    case Op::ReduceMax: return write_reduction(out, node, in[0], type);
    case Op::MatMul: return write_matmul(out, node.get<MatMulSpec>(), in, type);
    default: return write_windowed(out, node, in, type);
  }
}

MlirValue write_all_gather(MlirWriter& out, const MlirValues& in, const Type& type, int replicas) {
  MlirValues ready = in;
  if (in.size() > 1) {
    for (MlirValue& value : ready) value = out.fresh(value.type);
    out.line(text("{0} = \"stablehlo.optimization_barrier\"({1}) : ({2}) -> ({2})",
                  mlir_names(ready), mlir_names(in), mlir_types(in)));
  }
  return out.op(
      type,
      text("\"stablehlo.all_gather\"($) {{all_gather_dim = 0 : i64, {}}}", out.among(replicas)),
      {ready[0]});
}

MlirValue write_reduce_scatter(MlirWriter& out, const MlirValue& x, const Type& type,
                               int replicas) {
  return out.op(type,
                text("\"stablehlo.reduce_scatter\"($) ({}) {{scatter_dimension = 0 : i64, {}}}",
                     out.combiner("add", type.dtype, type.dtype), out.among(replicas)),
                {x});
}

// One for each operand, since Shardy fails on one of several. XLA combines them again.
MlirValues write_all_reduce(MlirWriter& out, const MlirValues& in, int replicas) {
  MlirValues sums;
  for (const MlirValue& value : in) {
    const DType dtype = value.type.dtype;
    sums.push_back(out.op(value.type,
                          text("\"stablehlo.all_reduce\"($) ({}) {{{}}}",
                               out.combiner("add", dtype, dtype), out.among(replicas)),
                          {value}));
  }
  return sums;
}

}  // namespace

MlirValues write_graph(MlirWriter& out, const Graph& graph, const MlirValues& arguments,
                       int replicas) {
  MlirValues values(graph.value_count());
  const auto look_up = [&](const std::vector<ValueId>& ids) {
    MlirValues found;
    for (const ValueId id : ids) found.push_back(values[id]);
    return found;
  };
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.parameters[i]] = arguments[i];
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::Parameter) continue;
    const MlirValues inputs = look_up(node.inputs);
    MlirValues outputs;
    if (node.bodies() != nullptr) {
      outputs = write_bodies(out, node, inputs, graph.types(node.outputs), replicas);
    } else if (node.op == Op::Private) {
      outputs = write_cudnn_attention(out, node, inputs, graph.types(node.outputs));
    } else if (node.op == Op::AllReduce) {
      outputs = write_all_reduce(out, inputs, replicas);
    } else if (node.op == Op::AllGather) {
      outputs = {write_all_gather(out, inputs, graph.type(node.output()), replicas)};
    } else if (node.op == Op::ReduceScatter) {
      outputs = {write_reduce_scatter(out, inputs[0], graph.type(node.output()), replicas)};
    } else {
      outputs = {write_single(out, node, inputs, graph.type(node.output()))};
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) values[node.outputs[i]] = outputs[i];
  }
  return look_up(graph.results);
}

}  // namespace lockstep::pjrt
