#include "backend/cpu/slicing/slicing.h"

#include <map>

#include "backend/cpu/fusion.h"
#include "backend/cpu/slicing/sliced_ops.h"
#include "backend/cpu/slicing/stages.h"
#include "graph/passes/passes.h"
#include "graph/trace.h"
#include "lockstep/ops.h"

namespace lockstep::cpu {
namespace {

Graph without_slice_means(const Graph& graph) {
  return simplify(rewrite_nodes(graph, [](const Node& node, const TensorList& in) -> TensorList {
    const auto* own = node.as_private<SliceMean>();
    if (own == nullptr) return copy_node(node, in);
    const Tensor average = mean(in[0], own->reduced, true);
    return {broadcast_to(average, average.shape().with(0, in[0].dim(0)))};
  }));
}

/// The nodes of one stage, for a slice of `slice_rows`. The lists name values of the whole graph.
class SliceBody {
 public:
  SliceBody(const Graph& whole, const Stages& stages, const std::vector<int>& nodes, int64_t rows,
            int64_t slice_rows)
      : whole_(whole), stages_(stages), rows_(rows), slice_rows_(slice_rows) {
    for (const int index : nodes) {
      const Node& node = whole.nodes()[index];
      const ValueId local = copy(index);
      if (stages.is_in_slices(node.output())) {
        for (int i = 0; i < count_of(node.outputs); ++i) {
          parts_[node.outputs[i]] = graph_.producer(local).outputs[i];
          if (stages.is_stored(node.outputs[i])) outputs.push_back(node.outputs[i]);
        }
      } else {
        sums.push_back(node.output());
        const ValueId total = graph_.add_parameter(graph_.type(local));
        totals_.push_back(total);
        graph_.results.push_back(graph_.add(Op::Add, {local, total}, {}, node.scope).output());
      }
    }
  }

  /// In the order that SlicedSpec gives.
  std::shared_ptr<const Graph> finish() {
    std::vector<ValueId> parameters = totals_;
    for (const ValueId output : outputs) {
      graph_.results.push_back(parts_[output]);
      parameters.push_back(graph_.add_parameter(graph_.type(parts_[output])));
    }
    parameters.push_back(first_row_);
    for (const ValueId input : inputs) parameters.push_back(parts_[input]);
    for (const ValueId input : fixed) parameters.push_back(wholes_[input]);
    graph_.parameters = parameters;
    return std::make_shared<Graph>(without_slice_means(graph_));
  }

  std::vector<ValueId> sums, outputs, inputs, fixed;

 private:
  Type part_type(ValueId value) const {
    Type type = whole_.type(value);
    type.shape[0] = type.shape[0] / rows_ * slice_rows_;
    return type;
  }

  ValueId copy(int index) {
    const Node& node = whole_.nodes()[index];
    std::vector<ValueId> operands;
    for (int i = 0; i < count_of(node.inputs); ++i) {
      const ValueId input = node.inputs[i];
      const bool is_fixed = stages_.rule(index).is_fixed(i) || !stages_.has_rows(input);
      operands.push_back(is_fixed ? whole_of(input) : part_of(input));
    }
    const Attributes attributes = is_view(node.op)
                                      ? attributes_for_part(node, part_type(node.output()).shape)
                                      : node.attributes;
    return graph_.add(node.op, operands, attributes, node.scope).output();
  }

  ValueId whole_of(ValueId value) {
    if (!wholes_.contains(value)) {
      // Small constants stay in sight of the simplifier.
      const Node& node = whole_.producer(value);
      const bool is_copied = node.op == Op::Constant && whole_.elements(value) == 1;
      wholes_[value] = is_copied ? graph_.add(node.op, {}, node.attributes).output()
                                 : graph_.add_parameter(whole_.type(value));
      if (!is_copied) fixed.push_back(value);
    }
    return wholes_[value];
  }

  // What needs no batch, such as a dropout mask, is also made slice by slice.
  ValueId part_of(ValueId value) {
    if (parts_.contains(value)) return parts_[value];
    const Node& node = whole_.producer(value);
    const bool is_made_again =
        stages_.is_in_slices(value)
            ? !stages_.is_stored(value)
            : node.op == Op::Broadcast ||
                  (node.op == Op::Reshape && stages_.has_rows(node.inputs[0])) ||
                  (rules_of(node.op).elementwise && !stages_.comes_from_batch(value));
    if (is_made_again) return parts_[value] = copy(whole_.producer_index(value));
    if (node.op == Op::Iota && whole_.type(value).dtype == DType::Int32)
      return parts_[value] = count_from_first_row(part_type(value));
    inputs.push_back(value);
    return parts_[value] = graph_.add_parameter(part_type(value));
  }

  ValueId count_from_first_row(const Type& type) {
    const auto add = [&](Op op, const std::vector<ValueId>& operands,
                         const Attributes& attributes) {
      return graph_.add(op, operands, attributes).output();
    };
    const int64_t per_row = type.shape[0] / slice_rows_;
    const ValueId step =
        add(Op::Constant, {}, Array::full({}, static_cast<double>(per_row), DType::Int32));
    const ValueId first = add(Op::Mul, {first_row_, step}, {});
    return add(Op::Add, {add(Op::Iota, {}, type), add(Op::Broadcast, {first}, type.shape)}, {});
  }

  const Graph& whole_;
  const Stages& stages_;
  int64_t rows_, slice_rows_;
  Graph graph_;
  ValueId first_row_ = graph_.add_parameter({DType::Int32, {}});
  std::vector<ValueId> totals_;
  std::map<ValueId, ValueId> parts_;
  std::map<ValueId, ValueId> wholes_;
};

class Slicer {
 public:
  Slicer(const Graph& graph, const BatchParameters& batch, int64_t least_slices,
         const SlicingLimits& limits)
      : source_(graph),
        rows_(batch.rows),
        least_slices_(least_slices),
        limits_(limits),
        stages_(graph, batch, least_slices, limits),
        renamed_(graph.value_count(), -1) {}

  Graph run() {
    for (const ValueId parameter : source_.parameters)
      renamed_[parameter] = graph_.add_parameter(source_.type(parameter));
    std::vector<std::vector<int>> by_stage(stages_.count());
    for (int index = 0; index < count_of(source_.nodes()); ++index) {
      const Op op = source_.nodes()[index].op;
      if (op != Op::Parameter && !is_view(op)) by_stage[stages_.of(index)].push_back(index);
    }
    for (const std::vector<int>& nodes : by_stage) {
      if (!nodes.empty() && stages_.is_sliced(nodes.front())) {
        add_slices(nodes);
      } else {
        for (const int index : nodes) copy(source_.nodes()[index]);
      }
    }
    graph_.results = renamed(source_.results);
    return std::move(graph_);
  }

  bool slices_anything() const {
    for (int index = 0; index < count_of(source_.nodes()); ++index) {
      if (stages_.is_sliced(index)) return true;
    }
    return false;
  }

 private:
  /// Views are copied when something needs them.
  std::vector<ValueId> renamed(const std::vector<ValueId>& values) {
    std::vector<ValueId> found;
    for (const ValueId value : values) {
      if (renamed_[value] < 0) copy(source_.producer(value));
      found.push_back(renamed_[value]);
    }
    return found;
  }

  void define(const std::vector<ValueId>& values, const Node& node) {
    for (size_t i = 0; i < values.size(); ++i) renamed_[values[i]] = node.outputs[i];
  }

  void copy(const Node& node) {
    define(node.outputs, graph_.add(node.op, renamed(node.inputs), node.attributes, node.scope));
  }

  int64_t choose_slice_rows(const std::vector<int>& nodes) const {
    int64_t widest = 1;
    int64_t wanted = 1;
    for (const int index : nodes) {
      const ValueId output = source_.nodes()[index].output();
      if (stages_.is_in_slices(output)) widest = std::max(widest, source_.elements(output) / rows_);
      wanted = std::max(wanted, stages_.rule(index).wanted_rows);
    }
    wanted = std::min(std::max(wanted, limits_.slice_elements / widest), rows_ / least_slices_);
    // Threads share the slices in whole rounds, so their number should be a multiple.
    const int64_t rounds = std::max<int64_t>(rows_ / (wanted * least_slices_), 1);
    return std::min(ceil_div(rows_, rounds * least_slices_), rows_ / least_slices_);
  }

  // More runs balance the threads better, but each has its own sums to clear and to add. So each
  // half ends in short runs, which a thread that is done early can take over.
  std::vector<int64_t> choose_runs(int64_t slices, int64_t summed) const {
    const int64_t runs = std::min(
        slices, least_slices_ * std::clamp<int64_t>(2 * limits_.small_weight / summed, 1, 8));
    std::vector<int64_t> starts = {0};
    for (int64_t run = 1; run <= runs; ++run) {
      const int64_t end = part_start(slices, run, runs);
      for (int cuts = 0; cuts < 2 && (run == runs / 2 || run == runs) && end - starts.back() > 1;
           ++cuts)
        starts.push_back((starts.back() + end) / 2);
      starts.push_back(end);
    }
    return starts;
  }

  void add_slices(const std::vector<int>& nodes) {
    const int64_t slice_rows = choose_slice_rows(nodes);
    SliceBody body(source_, stages_, nodes, rows_, slice_rows);
    std::vector<ValueId> outputs = body.sums;
    append(outputs, body.outputs);
    if (outputs.empty()) return;
    SlicedSpec spec{body.finish(),         nullptr, count_of(body.sums),
                    count_of(body.inputs), rows_,   slice_rows};
    if (rows_ % slice_rows != 0)
      spec.last_body = SliceBody(source_, stages_, nodes, rows_, rows_ % slice_rows).finish();

    int64_t summed = 1;
    for (const ValueId sum : body.sums) summed += source_.elements(sum);
    spec.run_starts = choose_runs(ceil_div(rows_, slice_rows), summed);
    std::vector<ValueId> inputs = body.inputs;
    append(inputs, body.fixed);
    define(outputs, graph_.add(Op::Private, renamed(inputs), private_op<Sliced>(spec)));
  }

  const Graph& source_;
  int64_t rows_, least_slices_;
  SlicingLimits limits_;
  Stages stages_;
  Graph graph_;
  std::vector<ValueId> renamed_;
};

}  // namespace

Graph slice_batch(const Graph& graph, const BatchParameters& batch, const SlicingLimits& limits) {
  const int64_t least_slices = limits.least_slices;
  if (batch.rows >= least_slices) {
    Slicer slicer(graph, batch, least_slices, limits);
    if (slicer.slices_anything()) return without_slice_means(slicer.run());
  }
  return without_slice_means(graph);
}

}  // namespace lockstep::cpu
