#include "core/fail.h"
#include "graph/op_rules.h"

namespace lockstep {
namespace {

struct AttributePrinter {
  std::string operator()(std::monostate /*none*/) const { return ""; }
  std::string operator()(const Type& type) const { return to_string(type); }
  std::string operator()(DType dtype) const { return to_string(dtype); }
  std::string operator()(const Shape& shape) const { return to_string(shape); }
  std::string operator()(const Axes& axes) const { return "axes " + join(axes, " "); }
  std::string operator()(const Array& value) const {
    return value.size() == 1 ? text("{}", value.item()) : "...";
  }
  std::string operator()(const SliceSpec& s) const {
    return text("axis {}, start {}, count {}, step {}", s.axis, s.start, s.count, s.step);
  }
  std::string operator()(const PadSpec& s) const {
    return text("axis {}, start {}, size {}, step {}", s.axis, s.start, s.size, s.step);
  }
  std::string operator()(const MatMulSpec& s) const {
    return text("a{} b{}", s.transpose_a ? "'" : "", s.transpose_b ? "'" : "");
  }
  std::string operator()(const Window& window) const {
    const auto& [h, w, groups] = window;
    return text("{}x{} to {}x{}, size {}x{}, stride {}x{}, dilation {}x{}, pad {}x{}, groups {}",
                h.input, w.input, h.output, w.output, h.size, w.size, h.stride, w.stride,
                h.dilation, w.dilation, h.pad_before, w.pad_before, groups);
  }
  std::string operator()(const ScanSpec& s) const {
    return text("carries {}, sequences {}{}", s.carries, s.sequences, s.reverse ? ", reverse" : "");
  }
  std::string operator()(const SlicedSpec& s) const {
    return text("{} rows in slices of {}, {} runs, {} sums", s.rows, s.slice_rows,
                s.run_starts.size() - 1, s.sums);
  }
  std::string operator()(const NormalizeSpec& s) const {
    return text("{}, epsilon {}", (*this)(s.axes), s.epsilon);
  }
};

std::string value_names(const std::vector<ValueId>& values) {
  return values.empty() ? "" : "%" + join(values, ", %");
}

void print_graph(const Graph& graph, const std::string& indent, std::string& out) {
  out += text("{}graph({}) {{\n", indent, value_names(graph.parameters));
  for (const Node& node : graph.nodes()) {
    out += text("{}  {} = {}({})", indent, value_names(node.outputs), rules_of(node.op).name,
                value_names(node.inputs));
    const bool shown_by_type = std::holds_alternative<Type>(node.attributes) ||
                               std::holds_alternative<Shape>(node.attributes);
    if (node.attributes.index() != 0 && !shown_by_type)
      out += " [" + describe(node.attributes) + "]";
    out += " : " + join(graph.types(node.outputs));
    out += node.scope.empty() ? "\n" : "  # " + node.scope + "\n";
    if (node.op == Op::Scan) print_graph(*node.get<ScanSpec>().body, indent + "    ", out);
    if (node.op == Op::Sliced) print_graph(*node.get<SlicedSpec>().body, indent + "    ", out);
  }
  out += text("{0}  return {1}\n{0}}}\n", indent, value_names(graph.results));
}

}  // namespace

std::string to_string(const Type& type) { return text("{}{}", type.dtype, type.shape); }

std::string describe(const Attributes& attributes) {
  return std::visit(AttributePrinter{}, attributes);
}

std::string to_string(const Graph& graph) {
  std::string out;
  print_graph(graph, "", out);
  return out;
}

}  // namespace lockstep
