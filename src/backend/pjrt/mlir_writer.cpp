#include "backend/pjrt/mlir_writer.h"

#include <numeric>

#include "core/fail.h"

namespace lockstep::pjrt {
namespace {

std::string element_type(DType dtype) {
  if (dtype == DType::Bool) return "i1";
  if (dtype == DType::BFloat16) return "bf16";
  return text("{}{}", is_float(dtype) ? "f" : is_unsigned(dtype) ? "ui" : "i", 8 * size_of(dtype));
}

template <class Show>
std::string list_of(const MlirValues& values, const Show& show) {
  std::vector<std::string> words;
  for (const MlirValue& value : values) words.push_back(show(value));
  return join(words);
}

}  // namespace

std::string mlir_type(const Type& type) {
  return text("tensor<{}{}{}>", join(type.shape, "x"), type.shape.empty() ? "" : "x",
              element_type(type.dtype));
}

std::string mlir_names(const MlirValues& values) {
  return list_of(values, [](const MlirValue& value) { return value.name; });
}

std::string mlir_types(const MlirValues& values) {
  return list_of(values, [](const MlirValue& value) { return mlir_type(value.type); });
}

std::string mlir_arguments(const MlirValues& values) {
  return list_of(values,
                 [](const MlirValue& value) { return value.name + ": " + mlir_type(value.type); });
}

std::string MlirWriter::precision_for(DType dtype) const {
  if (is_half(dtype)) return "DEFAULT";
  if (dtype != DType::Float32 || precision_ == MatmulPrecision::Highest) return "HIGHEST";
  return precision_ == MatmulPrecision::High ? "HIGH" : "DEFAULT";
}

std::string counting(int first, int end) {
  std::vector<int> numbers(std::max(end - first, 0));
  std::iota(numbers.begin(), numbers.end(), first);
  return join(numbers);
}

MlirValue MlirWriter::fresh(const Type& type) { return {text("%v{}", next_++), type}; }

MlirValue MlirWriter::op(const Type& type, std::string head, const MlirValues& operands) {
  MlirValue result = fresh(type);
  if (const size_t gap = head.find('$'); gap != std::string::npos)
    head.replace(gap, 1, mlir_names(operands));
  line(text("{} = {} : ({}) -> {}", result.name, head, mlir_types(operands), mlir_type(type)));
  return result;
}

MlirValue MlirWriter::simple(const std::string& name, const MlirValues& operands) {
  return op(operands.back().type, text("\"stablehlo.{}\"($)", name), operands);
}

// As bytes, which keeps every bit. How booleans are packed there has changed, so they come as
// integers.
MlirValue MlirWriter::constant(const Array& value) {
  if (value.size() == 0) return zeros({value.dtype(), value.shape()});
  if (value.dtype() == DType::Bool)
    return convert(constant(value.astype(DType::Int32)), DType::Bool);
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string hex;
  for (size_t i = 0; i < value.byte_size(); ++i) {
    const auto byte = static_cast<unsigned>(value.bytes()[i]);
    hex += {kDigits[byte / 16], kDigits[byte % 16]};
  }
  MlirValue result = fresh({value.dtype(), value.shape()});
  line(text("{} = stablehlo.constant dense<\"0x{}\"> : {}", result.name, hex,
            mlir_type(result.type)));
  return result;
}

MlirValue MlirWriter::reshape(const MlirValue& x, const Shape& shape) {
  return op({x.type.dtype, shape}, "stablehlo.reshape $", {x});
}

MlirValue MlirWriter::transpose(const MlirValue& x, const Axes& order) {
  Type type{x.type.dtype, {}};
  for (const int axis : order) type.shape.push_back(x.type.shape[axis]);
  return op(type, text("stablehlo.transpose $, dims = [{}]", join(order)), {x});
}

MlirValue MlirWriter::convert(const MlirValue& x, DType dtype) {
  return dtype == x.type.dtype ? x : op({dtype, x.type.shape}, "stablehlo.convert $", {x});
}

MlirValue MlirWriter::compare(const std::string& direction, const MlirValue& a,
                              const MlirValue& b) {
  // Without the kind, XLA compares two constants as unsigned.
  const DType dtype = a.type.dtype;
  const bool is_signed = is_integer(dtype) && !is_unsigned(dtype);
  const std::string kind = is_float(dtype) ? "FLOAT" : is_signed ? "SIGNED" : "UNSIGNED";
  return op({DType::Bool, a.type.shape}, text("stablehlo.compare {}, $, {}", direction, kind),
            {a, b});
}

std::string MlirWriter::among(int replicas) {
  return text(
      "channel_handle = #stablehlo.channel_handle<handle = {}, type = 1>, replica_groups = "
      "dense<[[{}]]> : tensor<1x{}xi64>, use_global_device_ids",
      ++next_, counting(0, replicas), replicas);
}

MlirValue MlirWriter::zeros(const Type& type) {
  return op(type, "stablehlo.broadcast_in_dim $, dims = []", {scalar(0, type.dtype)});
}

MlirValue MlirWriter::iota(const Shape& shape, int axis) {
  return op({DType::Int32, shape}, text("\"stablehlo.iota\"() {{iota_dimension = {} : i64}}", axis),
            {});
}

std::string MlirWriter::combiner(const std::string& operation, DType dtype, DType result) {
  const MlirValues pair = {fresh({dtype, {}}), fresh({dtype, {}})};
  const MlirValue combined = fresh({result, {}});
  return text("{{ ^bb0({0}): {1} = stablehlo.{2} {3} : ({4}) -> {5} stablehlo.return {1} : {5} }}",
              mlir_arguments(pair), combined.name, operation, mlir_names(pair), mlir_types(pair),
              mlir_type(combined.type));
}

MlirValues MlirWriter::with_regions(const std::string& name, const MlirValues& operands,
                                    const Types& results, const std::vector<Region>& regions,
                                    const std::string& attributes) {
  const auto declare = [&](const Types& types) {
    MlirValues values;
    for (const Type& type : types) values.push_back(fresh(type));
    return values;
  };
  MlirValues outputs = declare(results);
  line(text("{} = \"stablehlo.{}\"({}) ({{", mlir_names(outputs), name, mlir_names(operands)));
  for (const Region& region : regions) {
    if (&region != &regions.front()) line("}, {");
    const MlirValues arguments = declare(region.parameters);
    if (!arguments.empty()) line(text("^bb0({}):", mlir_arguments(arguments)));
    const MlirValues returned = region.write(arguments);
    line(text("stablehlo.return {} : {}", mlir_names(returned), mlir_types(returned)));
  }
  line(text("}}) {} : ({}) -> ({})", attributes, mlir_types(operands), mlir_types(outputs)));
  return outputs;
}

MlirValues MlirWriter::loop(const MlirValues& carried,
                            const std::function<MlirValue(const MlirValues&)>& condition,
                            const std::function<MlirValues(const MlirValues&)>& body) {
  Types types;
  for (const MlirValue& value : carried) types.push_back(value.type);
  const Region goes_on{types, [&](const MlirValues& now) { return MlirValues{condition(now)}; }};
  return with_regions("while", carried, types, {goes_on, Region{types, body}});
}

MlirValues MlirWriter::item_start(const MlirValue& index, int rank) {
  MlirValues start(rank, scalar(0, DType::Int32));
  start[0] = index;
  return start;
}

MlirValue MlirWriter::item(const MlirValue& stacked, const MlirValue& index) {
  const Shape shape = stacked.type.shape.with(0, 1);
  MlirValues operands = {stacked};
  append(operands, item_start(index, shape.rank()));
  return reshape(op({stacked.type.dtype, shape},
                    text("stablehlo.dynamic_slice $, sizes = [{}]", join(shape)), operands),
                 shape.axes(1, shape.rank()));
}

MlirValue MlirWriter::with_item(const MlirValue& stacked, const MlirValue& index,
                                const MlirValue& value) {
  MlirValues operands = {stacked, reshape(value, Shape{1} + value.type.shape)};
  append(operands, item_start(index, stacked.type.shape.rank()));
  return op(stacked.type, "stablehlo.dynamic_update_slice $", operands);
}

}  // namespace lockstep::pjrt
