#include "runtime/nan_origin.h"

#include "lockstep/ops.h"

// Each float carries the origin of its NaN, if it has one. So a NaN that `where` discards, and that
// never reaches a result, is not blamed.
namespace lockstep {
namespace {

/// Inside a body, for a NaN that it was given.
constexpr int kFromOutside = -1;

Tensor first_set(const Tensor& a, const Tensor& b) {
  return a.defined() && b.defined() ? where(not_equal(a, 0), a, b) : a.defined() ? a : b;
}

Tensor origin_number(int64_t number) { return full({}, static_cast<double>(number), DType::Int32); }

Tensor if_nan_in(const Tensor& value, const Tensor& origin) {
  return is_float(value.dtype()) ? where(any(is_nan(value)), origin, 0) : Tensor();
}

class NanTracker {
 public:
  NanTracker(const Graph& graph, std::vector<std::string>& origins)
      : graph_(graph), origins_(origins), found_(graph.value_count()) {}

  /// The graph's results, and then the first origin among them that is not outside.
  TensorList run(const TensorList& arguments, bool is_body) {
    for (int i = 0; i < count_of(arguments); ++i)
      found_[graph_.parameters[i]] =
          if_nan_in(arguments[i], origin_number(is_body ? kFromOutside : i + 1));
    TensorList results = replay(graph_, arguments, [&](const Node& node, const TensorList& inputs) {
      return track(node, inputs);
    });
    Tensor first = origin_number(0);
    for (const ValueId result : graph_.results) {
      if (found_[result].defined()) first = first_set(first, maximum(found_[result], 0));
    }
    results.push_back(first);
    return results;
  }

 private:
  TensorList track(const Node& node, const TensorList& inputs) {
    Tensor inherited;
    for (const ValueId input : node.inputs) inherited = first_set(inherited, found_[input]);
    TensorList outputs =
        node.bodies() != nullptr ? track_bodies(node, inputs) : copy_node(node, inputs);
    if (node.op == Op::Reshape || node.op == Op::Broadcast) {
      found_[node.output()] = inherited;
      return outputs;
    }
    if (node.bodies() == nullptr) {
      const std::string layer = node.scope.empty() ? "" : text("layer \"{}\": ", node.scope);
      origins_.push_back(text("{}the first NaN comes from {}({})", layer, name_of(node),
                              join(graph_.types(node.inputs))));
      outputs.push_back(origin_number(std::ssize(origins_)));
    }
    const Tensor origin = first_set(inherited, outputs.back());
    outputs.pop_back();
    for (size_t i = 0; i < outputs.size(); ++i)
      found_[node.outputs[i]] = if_nan_in(outputs[i], origin);
    return outputs;
  }

  /// The bodies get one more first operand and result, which a loop carries.
  TensorList track_bodies(const Node& node, const TensorList& inputs) {
    Attributes attributes = with_bodies(node, [&](const Graph& body) {
      Types parameters = body.types(body.parameters);
      parameters.insert(parameters.begin(), Type{DType::Int32, {}});
      return trace_function(parameters, [&](const TensorList& in) {
        const TensorList results = NanTracker(body, origins_).run(sublist(in, 1), true);
        return joined(
            {{first_set(in[0], results.back())}, sublist(results, 0, count_of(body.results))});
      });
    });
    auto& spec = std::get<BodySpec>(attributes);
    if (node.op != Op::Cond) ++spec.carries;
    if (spec.predicate >= 0) ++spec.predicate;
    const TensorList outputs = emit_many(node.op, joined({{origin_number(0)}, inputs}), attributes);
    return joined({sublist(outputs, 1), {outputs[0]}});
  }

  const Graph& graph_;
  std::vector<std::string>& origins_;
  /// For each value; undefined if it cannot hold a NaN.
  TensorList found_;
};

}  // namespace

Tensor find_nan_origin(const Graph& graph, const TensorList& arguments,
                       std::vector<std::string>& origins) {
  return NanTracker(graph, origins).run(arguments, false).back();
}

}  // namespace lockstep
