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
    return value.size() == 1 ? to_string(value.reshape({})) : "...";
  }
  std::string operator()(const std::shared_ptr<const PrivateOp>& own) const {
    return own->describe();
  }
  template <class Spec>
  std::string operator()(const Spec& spec) const {
    return spec.describe();
  }
};

std::string value_names(const std::vector<ValueId>& values) {
  return values.empty() ? "" : "%" + join(values, ", %");
}

void print_graph(const Graph& graph, const std::string& indent, std::string& out) {
  out += text("{}graph({}) {{\n", indent, value_names(graph.parameters));
  for (const Node& node : graph.nodes()) {
    out += text("{}  {} = {}({})", indent, value_names(node.outputs), name_of(node),
                value_names(node.inputs));
    const bool shown_by_type = std::holds_alternative<Type>(node.attributes) ||
                               std::holds_alternative<Shape>(node.attributes);
    if (node.attributes.index() != 0 && !shown_by_type)
      out += " [" + describe(node.attributes) + "]";
    out += " : " + join(graph.types(node.outputs));
    out += node.scope.empty() ? "\n" : "  # " + node.scope + "\n";
    if (const BodySpec* spec = node.bodies()) {
      for (const auto& body : spec->bodies) print_graph(*body, indent + "    ", out);
    }
    if (const auto* own = node.as_private<PrivateOp>(); own != nullptr && own->shown() != nullptr)
      print_graph(*own->shown(), indent + "    ", out);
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

std::string fingerprint(const Graph& graph) {
  std::string all = to_string(graph);
  has_node(graph, [&](const Graph& /*graph*/, const Node& node) {
    if (const auto* value = std::get_if<Array>(&node.attributes))
      all.append(reinterpret_cast<const char*>(value->bytes()), value->byte_size());
    return false;
  });
  return all;
}

}  // namespace lockstep
