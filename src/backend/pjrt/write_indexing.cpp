#include "backend/pjrt/mlir_writer.h"

namespace lockstep::pjrt {
namespace {

/// Any lookup as one of a table of (batches, planes, size, run), into (batches, planes, count,
/// run).
class Lookup {
 public:
  Lookup(MlirWriter& out, const LookupSpec& spec, const Shape& shape, const MlirValue& given)
      : table{shape.axes(0, spec.batch_axes).elements(),
              shape.axes(spec.batch_axes, spec.axis).elements(), spec.size,
              shape.axes(spec.axis + 1, shape.rank()).elements()},
        rows(table.with(2, given.type.shape.elements() / table[0])) {
    // A gather clamps its indices, but a scatter would drop them.
    const MlirValue own =
        out.reshape(out.op(given.type, "\"stablehlo.clamp\"($)",
                           {out.scalar(0, DType::Int32), given,
                            out.scalar(static_cast<double>(spec.size - 1), DType::Int32)}),
                    {rows[0], rows[2], 1});
    indices = out.op({DType::Int32, {rows[0], rows[2], 2}}, "stablehlo.concatenate $, dim = 2",
                     {out.iota(own.type.shape, 0), own});
  }

  Shape table;
  Shape rows;
  /// Pairs of a batch and a position.
  MlirValue indices;
};

MlirValue write_gather(MlirWriter& out, const Node& node, const MlirValues& in, const Type& type) {
  const Lookup lookup(out, node.get<LookupSpec>(), in[0].type.shape, in[1]);
  const MlirValue rows = out.op(
      {type.dtype, lookup.rows},
      text("\"stablehlo.gather\"($) {{dimension_numbers = #stablehlo.gather<offset_dims = [1, 3], "
           "collapsed_slice_dims = [0, 2], start_index_map = [0, 2], index_vector_dim = 2>, "
           "slice_sizes = array<i64: 1, {}, 1, {}>}}",
           lookup.table[1], lookup.table[3]),
      {out.reshape(in[0], lookup.table), lookup.indices});
  return out.reshape(rows, type.shape);
}

MlirValue write_scatter(MlirWriter& out, const Node& node, const MlirValues& in, const Type& type) {
  const Lookup lookup(out, node.get<LookupSpec>(), type.shape, in[1]);
  const bool sums = node.op == Op::ScatterAdd;
  // A long sum would stall in halves.
  const Type table{is_half(type.dtype) ? DType::Float32 : type.dtype, lookup.table};
  const MlirValue start = sums ? out.zeros(table)
                               : out.op(table, "stablehlo.broadcast_in_dim $, dims = []",
                                        {out.constant(lowest_of(table.dtype))});
  const MlirValue filled =
      out.op(table,
             text("\"stablehlo.scatter\"($) ({}) {{scatter_dimension_numbers = #stablehlo.scatter<"
                  "update_window_dims = [1, 3], inserted_window_dims = [0, 2], "
                  "scatter_dims_to_operand_dims = [0, 2], index_vector_dim = 2>}}",
                  out.combiner(sums ? "add" : "maximum", table.dtype, table.dtype)),
             {start, lookup.indices, out.reshape(out.convert(in[0], table.dtype), lookup.rows)});
  return out.convert(out.reshape(filled, type.shape), type.dtype);
}

MlirValue write_block(MlirWriter& out, const Node& node, const MlirValues& in, const Type& type) {
  const Axes& axes = node.get<BlockSpec>().axes;
  const size_t first_start = in.size() - axes.size();
  MlirValues operands(in.begin(), in.begin() + first_start);
  operands.resize(first_start + type.shape.size(), out.scalar(0, DType::Int32));
  for (size_t i = 0; i < axes.size(); ++i) operands[first_start + axes[i]] = in[first_start + i];
  return out.op(type,
                node.op == Op::DynamicUpdate
                    ? "stablehlo.dynamic_update_slice $"
                    : text("stablehlo.dynamic_slice $, sizes = [{}]", join(type.shape)),
                operands);
}

MlirValue write_argsort(MlirWriter& out, const SortSpec& spec, const MlirValue& x,
                        const Type& type) {
  const int last = type.shape.rank() - 1;
  const MlirValue positions = out.iota(x.type.shape, last);
  const auto comes_first = [&](const MlirValues& pair) -> MlirValues {
    const MlirValue& low = pair[spec.descending ? 1 : 0];
    const MlirValue& high = pair[spec.descending ? 0 : 1];
    const MlirValue is_below_nan =
        out.simple("and", {out.compare("EQ", low, low), out.compare("NE", high, high)});
    return {out.simple("or", {out.compare("LT", low, high), is_below_nan})};
  };
  const Type key{x.type.dtype, {}};
  const Type position{DType::Int32, {}};
  const MlirValues sorted =
      out.with_regions("sort", {x, positions}, {x.type, positions.type},
                       {MlirWriter::Region{{key, key, position, position}, comes_first}},
                       text("{{dimension = {} : i64, is_stable = true}}", last));
  std::vector<std::string> ranges;
  for (const int64_t size : type.shape) ranges.push_back(text("0:{}", size));
  return out.op(type, text("stablehlo.slice $ [{}]", join(ranges)), {sorted[1]});
}

}  // namespace

std::optional<MlirValue> write_indexing(MlirWriter& out, const Node& node, const MlirValues& inputs,
                                        const Type& type) {
  switch (node.op) {
    case Op::Gather: return write_gather(out, node, inputs, type);
    case Op::ScatterAdd:
    case Op::ScatterMax: return write_scatter(out, node, inputs, type);
    case Op::DynamicSlice:
    case Op::DynamicUpdate: return write_block(out, node, inputs, type);
    case Op::ArgSort: return write_argsort(out, node.get<SortSpec>(), inputs[0], type);
    default: return std::nullopt;
  }
}

}  // namespace lockstep::pjrt
