#include "graph/bodies.h"

namespace lockstep {
namespace {

/// What one function leaves behind.
struct BodyEnd {
  std::vector<ValueId> results;
  /// Of each cell that was in use by then.
  std::vector<ValueId> cells;
};

BodyEnd trace_one(Trace& trace, const TracedFunction& function, const TensorList& arguments) {
  BodyEnd end;
  for (const Tensor& result : function(arguments)) end.results.push_back(trace.id_of(result));
  for (Trace::CellUse& use : trace.cell_uses())
    end.cells.push_back(std::exchange(use.latest, use.parameter));
  return end;
}

}  // namespace

BodySpec TracedBodies::spec() const {
  BodySpec spec;
  for (const Graph& graph : graphs) spec.bodies.push_back(std::make_shared<Graph>(graph));
  return spec;
}

TensorList TracedBodies::operands(const TensorList& arguments) const {
  TensorList cells;
  for (const Cell& cell : written) cells.push_back(Trace::read(cell));
  return joined({cells, arguments, captured});
}

TensorList TracedBodies::conclude(const TensorList& outputs) const {
  for (int i = 0; i < cells(); ++i) Trace::write(written[i], outputs[i]);
  for (const Cell& cell : written) {
    if (cell.settle && !Trace::in_body()) cell.settle();
  }
  return sublist(outputs, cells());
}

// All functions share one trace, which gives them the same parameters.
TracedBodies trace_bodies(const Types& arguments, const std::vector<TracedFunction>& functions) {
  const Trace::Session trace(/*is_body=*/true);
  TensorList parameters;
  for (const Type& type : arguments) parameters.push_back(trace->parameter(type));
  std::vector<BodyEnd> ends;
  for (const TracedFunction& function : functions)
    ends.push_back(trace_one(*trace, function, parameters));

  TracedBodies traced;
  std::vector<ValueId> order;
  std::vector<ValueId> fixed;
  std::vector<std::vector<ValueId>> results(ends.size());
  for (size_t i = 0; i < trace->cell_uses().size(); ++i) {
    const Trace::CellUse& use = trace->cell_uses()[i];
    const auto left_by = [&](const BodyEnd& end) {
      return i < end.cells.size() ? end.cells[i] : use.parameter;
    };
    if (std::ranges::all_of(ends,
                            [&](const BodyEnd& end) { return left_by(end) == use.parameter; })) {
      fixed.push_back(use.parameter);
      traced.captured.push_back(use.outside);
      continue;
    }
    traced.written.push_back(use.cell);
    order.push_back(use.parameter);
    for (size_t k = 0; k < ends.size(); ++k) results[k].push_back(left_by(ends[k]));
  }
  traced.read_cells = count_of(fixed);
  for (const Tensor& parameter : parameters) order.push_back(trace->id_of(parameter));
  append(order, fixed);
  for (const auto& [parameter, outside] : trace->captured()) {
    order.push_back(parameter);
    traced.captured.push_back(outside);
  }
  for (size_t k = 0; k < ends.size(); ++k) {
    Graph graph = trace->graph();
    graph.parameters = order;
    graph.results = results[k];
    append(graph.results, ends[k].results);
    traced.graphs.push_back(without_unused_nodes(graph));
  }
  return traced;
}

}  // namespace lockstep
