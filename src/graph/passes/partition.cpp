#include "graph/passes/partition.h"

#include "graph/passes/passes.h"
#include "graph/passes/placement.h"

namespace lockstep {
namespace {

using Placements = std::vector<Placement>;

/// Plays a graph into the current trace as one replica runs it. Each rule returns false where its
/// op would mix rows; the op then runs whole, on gathered operands.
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

  bool place(const Node& node, const Placements& inputs, const Placement& output,
             const Attributes* attributes = nullptr) {
    const TensorList outputs = emit_many(node.op, operands(node, inputs),
                                         attributes != nullptr ? *attributes : node.attributes);
    for (size_t i = 0; i < outputs.size(); ++i) values.define(node.outputs[i], output, outputs[i]);
    return true;
  }

  /// For an op that sums over the batch. Masking one operand is enough, since the other's padding
  /// is a copy of a real row.
  bool place_sum(const Node& node, const Placements& inputs) {
    TensorList locals = operands(node, inputs);
    locals[0] = values.get_masked(node.inputs[0], inputs[0]);
    values.define(node.output(), Placement::partial(), emit(node.op, locals, node.attributes));
    return true;
  }

  Placement along(ValueId value, const BatchAxis& batch) const {
    return batch.in(graph_.shape(value));
  }

  Placements all_along(const Node& node, const BatchAxis& batch) const {
    Placements placements;
    for (const ValueId input : node.inputs) placements.push_back(along(input, batch));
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
    if (node.op == Op::Convert &&
        !(is_float(node.get<DType>()) && is_float(graph_.type(node.inputs[0]).dtype)))
      return false;
    const int64_t needed = in_loop_ ? 1 : std::ssize(node.inputs);
    if (count(&Placement::is_partial) < needed || count(&Placement::is_split) > 0) return false;
    return place(node, Placements(node.inputs.size(), Placement::partial()), Placement::partial());
  }

  bool keep_split(const Node& node) {
    if (node.op == Op::Scan) return place_loop(node);
    const auto first = std::find_if(node.inputs.begin(), node.inputs.end(), [&](ValueId value) {
      return values.placement(value).is_split();
    });
    const std::optional<BatchAxis> found =
        first != node.inputs.end() ? values.find_batch(*first) : std::nullopt;
    if (!found) return false;
    const BatchAxis batch = *found;
    const int operand = static_cast<int>(first - node.inputs.begin());
    const ValueId output = node.output();
    if (rules_of(node.op).elementwise)
      return place(node, all_along(node, batch), along(output, batch));
    switch (node.op) {
      case Op::Reshape:
      case Op::Broadcast: {
        const Placement after =
            node.op == Op::Reshape ? values.placement(*first) : along(output, batch);
        const Attributes local = values.local_shape(graph_.shape(output), after);
        return values.find_batch(graph_.shape(output), after) &&
               place(node, {values.placement(*first)}, after, &local);
      }
      case Op::Transpose: {
        const auto& order = node.get<Axes>();
        const auto moved =
            static_cast<int>(std::find(order.begin(), order.end(), batch.axis) - order.begin());
        return place(node, all_along(node, batch), along(output, {moved, batch.inner}));
      }
      case Op::Reverse:
        return !contains(node.get<Axes>(), batch.axis) &&
               place(node, all_along(node, batch), along(output, batch));
      case Op::Slice:
      case Op::Pad:
      case Op::Concat: return place_pieces(node, batch);
      case Op::Gather:
        return operand == 1 && place(node, {{}, values.placement(*first)}, along(output, batch));
      case Op::ScatterAdd:
        return batch.axis < graph_.shape(node.inputs[1]).rank() &&
               place_sum(node, all_along(node, batch));
      case Op::ReduceSum:
      case Op::ReduceMax: return place_reduction(node, batch);
      case Op::MatMul: return place_product(node, operand, batch);
      case Op::ConvKernelGrad: return batch.axis == 0 && place_sum(node, all_along(node, batch));
      case Op::MaxPool:
      case Op::MaxPoolGrad: return place_by_rows(node, operand, batch, -1);
      case Op::Conv:
      case Op::ConvInputGrad:
      case Op::Lstm: return place_by_rows(node, operand, batch, 1);
      case Op::LstmGrad: return place_by_rows(node, operand, batch, 2);
      default: return false;
    }
  }

  /// For an op whose operands and outputs all have the batch first, but for its weights.
  bool place_by_rows(const Node& node, int operand, const BatchAxis& batch, int weights) {
    if (batch.axis != 0 || operand == weights) return false;
    Placements inputs = all_along(node, batch);
    if (weights >= 0) inputs[weights] = {};
    const TensorList outputs = copy_node(node, operands(node, inputs));
    for (size_t i = 0; i < outputs.size(); ++i)
      values.define(node.outputs[i], along(node.outputs[i], batch), outputs[i]);
    return true;
  }

  // Whole batches may also be joined and cut along their own axis, as a GAN does with real and
  // fake.
  bool place_pieces(const Node& node, const BatchAxis& batch) {
    const int64_t whole = split_.rows * batch.inner;
    bool fits = true;
    const auto shrink = [&](int64_t& size) {
      fits = fits && size % whole == 0;
      size = size / split_.rows * split_.per_replica();
    };
    Attributes local = node.attributes;
    if (auto* slice = std::get_if<SliceSpec>(&local);
        slice != nullptr && slice->axis == batch.axis) {
      fits = slice->step == 1;
      shrink(slice->start);
      shrink(slice->count);
    } else if (auto* pad = std::get_if<PadSpec>(&local);
               pad != nullptr && pad->axis == batch.axis) {
      fits = pad->step == 1;
      shrink(pad->start);
      shrink(pad->size);
    }
    for (const ValueId input : node.inputs)
      fits = fits && graph_.shape(input)[batch.axis] % whole == 0;
    return fits && place(node, all_along(node, batch), along(node.output(), batch), &local);
  }

  bool place_reduction(const Node& node, const BatchAxis& batch) {
    const Placements inputs = all_along(node, batch);
    if (!contains(node.get<Axes>(), batch.axis))
      return place(node, inputs, along(node.output(), batch));
    if (node.op == Op::ReduceSum) return place_sum(node, inputs);
    // Padding copies a real row, so it changes no maximum.
    const Tensor maxima = values.collect(copy_node(node, operands(node, inputs)).front());
    values.define(
        node.output(), {},
        emit_reshape(emit(Op::ReduceMax, {maxima}, Axes{0}), graph_.shape(node.output())));
    return true;
  }

  bool place_product(const Node& node, int operand, const BatchAxis& batch) {
    const auto [transpose_a, transpose_b] = node.get<MatMulSpec>();
    const int rank = graph_.shape(node.output()).rank();
    if (batch.axis < rank - 2)
      return place(node, all_along(node, batch), along(node.output(), batch));
    const std::array summed = {transpose_a ? rank - 2 : rank - 1,
                               transpose_b ? rank - 1 : rank - 2};
    if (batch.axis == summed[operand]) {
      return place_sum(node, {along(node.inputs[0], {summed[0], batch.inner}),
                              along(node.inputs[1], {summed[1], batch.inner})});
    }
    Placements inputs(2);
    inputs[operand] = along(node.inputs[operand], batch);
    return place(node, inputs, along(node.output(), {rank - 2 + operand, batch.inner}));
  }

  // A carry takes the placement that the body gives it, which may in turn change that of others.
  bool place_loop(const Node& node) {
    ScanSpec spec = node.get<ScanSpec>();
    Placements inputs;
    for (int i = 0; i < count_of(node.inputs); ++i) {
      const std::optional<BatchAxis> batch = values.find_batch(node.inputs[i]);
      const bool runs_over_batch =
          i >= spec.carries && i < spec.carries + spec.sequences && batch && batch->axis == 0;
      inputs.push_back(batch && !runs_over_batch ? values.placement(node.inputs[i]) : Placement());
    }
    const std::shared_ptr<const Graph> whole_body = spec.body;
    Placements outputs;
    for (Placements before; before != inputs;) {
      before = inputs;
      outputs.clear();
      const Trace::Session trace;
      Partitioner body(*whole_body, split_, inputs, true);
      TensorList results;
      for (int i = 0; i < count_of(whole_body->results); ++i) {
        const ValueId result = whole_body->results[i];
        if (i < spec.carries && inputs[i] == Placement()) inputs[i] = body.values.placement(result);
        outputs.push_back(i < spec.carries ? inputs[i] : body.values.placement(result));
        results.push_back(body.values.get(result, outputs.back()));
      }
      spec.body = std::make_shared<Graph>(trace->finish(results));
    }
    const TensorList locals = emit_many(Op::Scan, operands(node, inputs), spec);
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
  return bucket_all_reduces(simplify(trace->finish(results)));
}

}  // namespace lockstep
