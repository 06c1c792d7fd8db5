#include "graph/passes/passes.h"
#include "graph/passes/row_region.h"
#include "graph/trace.h"

namespace lockstep {
namespace {

/// Plays a graph into the current trace, with a loop in the place of a region.
class ChunkedRegion {
 public:
  ChunkedRegion(const Graph& graph, const RowRegion& region, const TensorList& arguments)
      : graph_(graph), region_(region), values_(graph.value_count()) {
    for (size_t i = 0; i < arguments.size(); ++i) values_[graph.parameters[i]] = arguments[i];
    for (const ValueId output : region.outputs())
      (is_sum(output) ? sums_ : stacked_).push_back(output);
    for_each_member([&](const Node& node, const RowRegion::Cut& cut) {
      for (int i = 0; i < count_of(node.inputs); ++i) {
        const Source source = source_of(node, i);
        if (!cut.operands[i] && !contains(whole_, source.first)) whole_.push_back(source.first);
        if (cut.operands[i] && !region.cut(graph.producer_index(source.first)) &&
            !contains(cut_, source))
          cut_.push_back(source);
      }
    });
  }

  TensorList run(int product, int64_t chunks) {
    const std::vector<bool> is_needed = ancestors_of(graph_, region_.outputs());
    const auto is_early = [&](int index) {
      return index < product || (is_needed[index] && !region_.follows_product(index));
    };
    for (int index = 0; index < count_of(is_needed); ++index) {
      if (is_early(index)) copy(graph_.nodes()[index]);
    }
    add_loop(graph_.nodes()[product].scope, chunks);
    for (int index = product; index < count_of(is_needed); ++index) {
      if (!is_early(index) && !(region_.follows_product(index) && region_.cut(index)))
        copy(graph_.nodes()[index]);
    }
    return look_up(graph_.results);
  }

 private:
  /// A value from outside, and its shape once it has all the rows.
  using Source = std::pair<ValueId, Shape>;

  template <class Action>
  void for_each_member(const Action& action) const {
    for (int index = 0; index < count_of(graph_.nodes()); ++index) {
      if (const auto& cut = region_.cut(index)) action(graph_.nodes()[index], *cut);
    }
  }

  bool is_sum(ValueId value) const {
    return region_.cut(graph_.producer_index(value)).value_or(RowRegion::Cut{}).sums;
  }

  Source source_of(const Node& node, int operand) const {
    Shape shape = graph_.shape(node.inputs[operand]);
    const Shape& result = graph_.shape(node.output());
    if (node.op == Op::Broadcast && !shape.empty())
      std::copy_n(result.begin(), region_.row_axes(result), shape.begin());
    return {node.inputs[operand], shape};
  }

  Shape of_chunk(Shape shape, int64_t rows) const {
    const int axes = region_.row_axes(shape);
    std::fill_n(shape.begin(), axes, 1);
    return shape.with(axes - 1, rows);
  }

  TensorList look_up(const std::vector<ValueId>& ids) const {
    TensorList found;
    for (const ValueId id : ids) found.push_back(values_[id]);
    return found;
  }

  void copy(const Node& node) {
    if (node.op == Op::Parameter) return;
    const Trace::Scope scope(node.scope);
    const TensorList outputs = copy_node(node, look_up(node.inputs));
    for (size_t i = 0; i < outputs.size(); ++i) values_[node.outputs[i]] = outputs[i];
  }

  /// From the totals, the rows of the cut sources and the whole ones, to the next totals and the
  /// rows of the other outputs.
  TensorList run_chunk(const TensorList& in, int64_t rows) const {
    TensorList parts(graph_.value_count());
    for_each_member([&](const Node& node, const RowRegion::Cut& cut) {
      const Trace::Scope scope(node.scope);
      TensorList operands;
      for (int i = 0; i < count_of(node.inputs); ++i) {
        const ValueId input = node.inputs[i];
        if (!cut.operands[i]) {
          const Node& maker = graph_.producer(input);
          operands.push_back(maker.op == Op::Constant
                                 ? copy_node(maker, {})[0]
                                 : in[sums_.size() + cut_.size() +
                                      (std::ranges::find(whole_, input) - whole_.begin())]);
        } else if (parts[input].defined()) {
          operands.push_back(parts[input]);
        } else {
          operands.push_back(
              in[sums_.size() + (std::ranges::find(cut_, source_of(node, i)) - cut_.begin())]);
        }
      }
      const Shape& shape = graph_.shape(node.output());
      parts[node.output()] = emit(
          node.op, operands, attributes_for_part(node, cut.sums ? shape : of_chunk(shape, rows)));
    });
    TensorList results;
    for (size_t i = 0; i < sums_.size(); ++i)
      results.push_back(
          emit(Op::Add, {emit(Op::Convert, {parts[sums_[i]]}, in[i].dtype()), in[i]}));
    for (const ValueId output : stacked_) results.push_back(parts[output]);
    return results;
  }

  /// Rows that do not fill a last chunk run after the loop.
  void add_loop(const std::string& layer, int64_t chunks) {
    const Trace::Scope scope(layer);
    const int64_t rows = region_.rows() / chunks;
    const int64_t left = region_.rows() % chunks;
    TensorList totals;
    for (const Type& type : graph_.types(sums_))
      totals.push_back(emit_filled(type.shape, 0, accumulator_of(type.dtype)));
    Types parameters = types_of(totals);
    TensorList sequences;
    TensorList rest;
    for (const auto& [value, shape] : cut_) {
      const Tensor all =
          emit_reshape(emit(Op::Broadcast, {values_[value]}, shape), {region_.rows(), -1});
      parameters.push_back({all.dtype(), of_chunk(shape, rows)});
      sequences.push_back(emit_reshape(emit(Op::Slice, {all}, SliceSpec{0, 0, chunks * rows, 1}),
                                       Shape{chunks} + parameters.back().shape));
      if (left == 0) continue;
      rest.push_back(emit_reshape(emit(Op::Slice, {all}, SliceSpec{0, chunks * rows, left, 1}),
                                  of_chunk(shape, left)));
    }
    append(parameters, graph_.types(whole_));
    const BodySpec spec{
        .bodies = {std::make_shared<const Graph>(
            trace_function(parameters, [&](const TensorList& in) { return run_chunk(in, rows); }))},
        .carries = count_of(totals),
        .sequences = count_of(sequences),
        .length = chunks,
        .saves_memory = true};
    const TensorList looped =
        emit_many(Op::Scan, joined({totals, sequences, look_up(whole_)}), spec);
    const TensorList last =
        left == 0
            ? looped
            : run_chunk(joined({sublist(looped, 0, spec.carries), rest, look_up(whole_)}), left);
    for (size_t i = 0; i < sums_.size(); ++i)
      values_[sums_[i]] = emit(Op::Convert, {last[i]}, graph_.type(sums_[i]).dtype);
    for (size_t i = 0; i < stacked_.size(); ++i) {
      TensorList parts = {emit_reshape(looped[sums_.size() + i], {chunks * rows, -1})};
      if (left > 0) parts.push_back(emit_reshape(last[sums_.size() + i], {left, -1}));
      values_[stacked_[i]] =
          emit_reshape(emit(Op::Concat, parts, Axes{0}), graph_.shape(stacked_[i]));
    }
  }

  const Graph& graph_;
  const RowRegion& region_;
  TensorList values_;
  std::vector<ValueId> sums_, stacked_, whole_;
  std::vector<Source> cut_;
};

/// 1 if the node makes no large logits. A count that divides the rows spares a pass over the
/// weight.
int64_t count_chunks(const Graph& graph, const Node& node, const ChunkLimits& limits) {
  const Shape& shape = graph.shape(node.output());
  if (node.op != Op::MatMul || shape.rank() != 2 || shape[1] < limits.least_classes) return 1;
  const int64_t wanted = shape[0] / std::max(limits.rows, limits.elements / shape[1]);
  if (wanted < 2) return 1;
  for (int64_t chunks = wanted; chunks >= std::max<int64_t>(wanted / 2, 2); --chunks) {
    if (shape[0] % chunks == 0) return chunks;
  }
  return wanted;
}

}  // namespace

Graph chunk_large_logits(const Graph& graph, const ChunkLimits& limits) {
  for (int index = 0; index < count_of(graph.nodes()); ++index) {
    const int64_t chunks = count_chunks(graph, graph.nodes()[index], limits);
    const std::optional<RowRegion> region =
        chunks > 1 ? RowRegion::after(graph, index) : std::nullopt;
    if (!region) continue;
    const auto play = [&](const TensorList& arguments) {
      return ChunkedRegion(graph, *region, arguments).run(index, chunks);
    };
    // Again, for a model with several outputs.
    return chunk_large_logits(simplify(trace_function(graph.types(graph.parameters), play)),
                              limits);
  }
  return graph;
}

}  // namespace lockstep
