#include "graph/passes/partition.h"

#include "graph/passes/passes.h"
#include "graph/passes/placement.h"

namespace lockstep {
namespace {

using Placements = std::vector<Placement>;

/// Plays a graph into the current trace as one replica runs it. An op whose axis rule does not
/// have the batch would mix rows, so it runs whole, on gathered operands.
class Partitioner {
 public:
  Partitioner(const Graph& graph, const BatchSplit& split, const Placements& parameters,
              bool in_loop)
      : values(graph, split), graph_(graph), split_(split), in_loop_(in_loop) {
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Type& type = graph.type(graph.parameters[i]);
      values.define(
          graph.parameters[i], parameters[i],
          Trace::current().parameter({type.dtype, values.local_shape(type.shape, parameters[i])}));
    }
    for (const Node& node : graph.nodes()) {
      if (node.op == Op::Parameter) continue;
      const Trace::Scope scope(node.scope);
      if (!keep_partial(node) && !keep_split(node)) place(node, Placements(node.inputs.size()), {});
    }
  }

  PlacedValues values;

 private:
  TensorList operands(const Node& node, const Placements& placements) {
    TensorList inputs;
    for (size_t i = 0; i < placements.size(); ++i)
      inputs.push_back(values.get(node.inputs[i], placements[i]));
    return inputs;
  }

  bool place(const Node& node, const Placements& inputs, const Placement& output) {
    const Shape local = values.local_shape(graph_.shape(node.output()), output);
    const TensorList outputs =
        emit_many(node.op, operands(node, inputs), attributes_for_part(node, local));
    for (size_t i = 0; i < outputs.size(); ++i) values.define(node.outputs[i], output, outputs[i]);
    return true;
  }

  /// The placements of values that have the batch in `axes`, with `inner` positions for each row.
  Placements along(const std::vector<ValueId>& ids, const Axes& axes, int64_t inner) const {
    Placements placements(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) {
      if (axes[i] != SharedAxis::kNone)
        placements[i] = BatchAxis{axes[i], inner}.in(graph_.shape(ids[i]));
    }
    return placements;
  }

  // Inside a loop a running total stays partial, so that the loop needs no all-reduce.
  bool keep_partial(const Node& node) {
    const auto count = [&](auto is_kind) {
      return std::count_if(node.inputs.begin(), node.inputs.end(),
                           [&](ValueId value) { return (values.placement(value).*is_kind)(); });
    };
    const bool is_sum = node.op == Op::Add || node.op == Op::Sub;
    if (!is_sum && node.op != Op::Neg && node.op != Op::Reshape && node.op != Op::Transpose &&
        node.op != Op::Convert)
      return false;
    // A partial sum of halves would be rounded on each replica, and might overflow there.
    if (node.op == Op::Convert && (!is_float(node.get<DType>()) || is_half(node.get<DType>()) ||
                                   !is_float(graph_.type(node.inputs[0]).dtype)))
      return false;
    const int64_t needed = in_loop_ ? 1 : std::ssize(node.inputs);
    if (count(&Placement::is_partial) < needed || count(&Placement::is_split) > 0) return false;
    return place(node, Placements(node.inputs.size(), Placement::partial()), Placement::partial());
  }

  bool keep_split(const Node& node) {
    if (node.bodies() != nullptr) return place_bodies(node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<BatchAxis> batch = values.find_batch(node.inputs[i]);
      if (!batch) continue;
      // A placement counts elements and not axes, so it also follows a reshape that merges them.
      if (node.op == Op::Reshape) {
        const Placement same = values.placement(node.inputs[0]);
        return values.find_batch(graph_.shape(node.output()), same) && place(node, {same}, same);
      }
      for (const SharedAxis& shared : axis_rule(graph_, node)) {
        if (shared.inputs[i] != batch->axis) continue;
        if (shared.reduces() ? place_reduction(node, shared, batch->inner)
                             : place_parts(node, shared, batch->inner))
          return true;
      }
    }
    return false;
  }

  // Whole batches may also be joined and cut along their own axis, as a GAN does with real and
  // fake.
  bool place_parts(const Node& node, const SharedAxis& shared, int64_t inner) {
    const Placements outputs = along(node.outputs, shared.outputs, inner);
    const std::optional<Attributes> attributes =
        shared.in_blocks ? shared.in_blocks(split_.rows * inner, split_.per_replica() * inner)
                         : attributes_for_part(
                               node, values.local_shape(graph_.shape(node.output()), outputs[0]));
    if (!attributes) return false;
    const TensorList locals =
        emit_many(node.op, operands(node, along(node.inputs, shared.inputs, inner)), *attributes);
    for (size_t i = 0; i < locals.size(); ++i)
      values.define(node.outputs[i], outputs[i], locals[i]);
    return true;
  }

  // Padding copies a real row. So it changes no maximum, and a sum need mask only one operand.
  bool place_reduction(const Node& node, const SharedAxis& shared, int64_t inner) {
    if (node.outputs.size() > 1) return false;
    const Placements inputs = along(node.inputs, shared.inputs, inner);
    TensorList locals = operands(node, inputs);
    if (shared.combine == Op::ReduceSum) {
      const auto first = std::ranges::find_if(inputs, &Placement::is_split) - inputs.begin();
      locals[first] = values.get_masked(node.inputs[first], inputs[first]);
      values.define(node.output(), Placement::partial(), copy_node(node, locals).front());
      return true;
    }
    const Tensor all = values.collect(copy_node(node, locals).front());
    values.define(node.output(), {},
                  emit_reshape(emit(shared.combine, {all}, Axes{0}), graph_.shape(node.output())));
    return true;
  }

  /// For each result, the first placement but the replicated one that any body gives it.
  Placements placements_after(const BodySpec& spec, const Placements& inputs) const {
    Placements outputs(inputs.begin(), inputs.begin() + spec.carries);
    outputs.resize(spec.body().results.size());
    for (const auto& body : spec.bodies) {
      const Trace::Session trace;
      const Partitioner inner(*body, split_, inputs, in_loop_ || spec.carries > 0);
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (outputs[i] == Placement()) outputs[i] = inner.values.placement(body->results[i]);
      }
    }
    return outputs;
  }

  // A predicate is a scalar and so replicated: all replicas run the same bodies as often.
  bool place_bodies(const Node& node) {
    const BodySpec& spec = *node.bodies();
    Placements inputs;
    for (int i = 0; i < count_of(node.inputs); ++i) {
      const std::optional<BatchAxis> batch = values.find_batch(node.inputs[i]);
      const bool runs_over_batch = spec.is_sequence(i) && batch && batch->axis == 0;
      inputs.push_back(batch && !runs_over_batch ? values.placement(node.inputs[i]) : Placement());
    }
    // A carry takes the placement that the body gives it, which may in turn change that of others.
    Placements outputs = placements_after(spec, inputs);
    while (!std::equal(inputs.begin(), inputs.begin() + spec.carries, outputs.begin())) {
      std::copy_n(outputs.begin(), spec.carries, inputs.begin());
      outputs = placements_after(spec, inputs);
    }
    const Attributes local = with_bodies(node, [&](const Graph& body) {
      const Trace::Session trace;
      Partitioner inner(body, split_, inputs, in_loop_ || spec.carries > 0);
      TensorList results;
      for (size_t i = 0; i < outputs.size(); ++i)
        results.push_back(inner.values.get(body.results[i], outputs[i]));
      return trace->finish(results);
    });
    const TensorList locals = emit_many(node.op, operands(node, inputs), local);
    for (size_t i = 0; i < locals.size(); ++i)
      values.define(node.outputs[i], outputs[i], locals[i]);
    return true;
  }

  const Graph& graph_;
  BatchSplit split_;
  bool in_loop_;
};

}  // namespace

Graph partition(const Graph& graph, const std::vector<bool>& is_split, const BatchSplit& split) {
  // These may reduce over the batch, which their decompositions show.
  const Graph whole = simplify_sums(expand_composites(graph, [](const Graph& /*graph*/,
                                                                const Node& node) {
    using enum Op;
    return !contains(std::array{Softmax, LogSoftmax, Normalize, LstmLayer, LstmLayerGrad}, node.op);
  }));
  Placements parameters;
  for (size_t i = 0; i < is_split.size(); ++i) {
    parameters.push_back(is_split[i] ? BatchAxis{0, 1}.in(whole.shape(whole.parameters[i]))
                                     : Placement());
  }
  const Trace::Session trace;
  Partitioner replica(whole, split, parameters, false);
  TensorList results;
  for (const ValueId result : whole.results) results.push_back(replica.values.get(result, {}));
  return simplify(trace->finish(results));
}

}  // namespace lockstep
