#include "backend/cpu/slicing/stages.h"

#include "backend/cpu/fusion.h"
#include "backend/cpu/products.h"
#include "graph/op_rules.h"

namespace lockstep::cpu {
namespace {

bool is_cheap(Op op) {
  using enum Op;
  return contains(std::array{Add, Sub, Mul, Neg, Abs, Relu, Max, Min, Select, Convert, And, Equal,
                             NotEqual, Less, LessEqual},
                  op);
}

}  // namespace

Stages::Stages(const Graph& graph, const BatchParameters& batch, int64_t least_slices,
               const SlicingLimits& limits)
    : graph_(graph),
      rows_(batch.rows),
      least_slices_(least_slices),
      limits_(limits),
      from_batch_(graph.value_count()),
      rules_(graph.nodes().size()),
      stages_(graph.nodes().size()) {
  for (int i = batch.first; i < count_of(graph.parameters); ++i) {
    const Shape& shape = graph.shape(graph.parameters[i]);
    from_batch_[graph.parameters[i]] = !shape.empty() && shape[0] == rows_;
  }
  for (int index = 0; index < count_of(graph.nodes()); ++index) {
    if (graph.nodes()[index].op != Op::Parameter) place(index);
  }
  dissolve_idle_stages();
  delay_lone_functions();
  choose_stored_values();
}

// As early as its operands allow.
void Stages::place(int index) {
  const Node& node = graph_.nodes()[index];
  const bool reads_batch =
      std::ranges::any_of(node.inputs, [&](ValueId input) { return from_batch_[input]; });
  const RowRule structure = reads_batch ? structure_of(node) : RowRule{};
  const bool reduces = node.op == Op::ReduceSum || node.op == Op::ReduceMax;
  const bool ends_batch = structure.kind == RowRule::Kind::SumOfRows || node.op == Op::AllReduce ||
                          node.op == Op::AllGather || (reduces && !has_rows(node.output()));
  for (const ValueId output : node.outputs) from_batch_[output] = reads_batch && !ends_batch;
  if (structure.kind != RowRule::Kind::Whole) rules_[index] = weigh(unwrapped(node), structure);

  int& stage = stages_[index];
  for (int i = 0; i < count_of(node.inputs); ++i) {
    const int maker = graph_.producer_index(node.inputs[i]);
    const bool passes_on =
        is_sliced(index) && is_in_slices(node.inputs[i]) && !rules_[index].is_fixed(i);
    stage = std::max(stage, stages_[maker] + (is_sliced(maker) && !passes_on ? 1 : 0));
  }
  if (is_sliced(index)) stage |= 1;
  count_ = std::max(count_, stage + 1);
}

// Their nodes keep their place in the order, but run whole.
void Stages::dissolve_idle_stages() {
  std::vector<bool> has_product(count_, !limits_.needs_product);
  std::vector<int64_t> largest(count_);
  std::vector<int64_t> summed(count_);
  for (int index = 0; index < count_of(graph_.nodes()); ++index) {
    const Node& node = graph_.nodes()[index];
    if (!is_sliced(index) || is_view(node.op)) continue;
    const int stage = stages_[index];
    const int64_t elements = graph_.elements(node.output());
    if (rules_[index].is_product) has_product[stage] = true;
    if (is_in_slices(node.output())) {
      largest[stage] = std::max(largest[stage], elements);
    } else {
      summed[stage] += elements;
    }
  }
  // Smaller values fit the cache, but op by op they would change cores at every op. Slices spare
  // them that, if each has rows enough for its kernels, and little to sum.
  constexpr int64_t kLeastRows = 16;
  const auto gains = [&](int stage) {
    return largest[stage] >= limits_.least_elements ||
           (4 * largest[stage] >= limits_.least_elements && 4 * summed[stage] <= largest[stage] &&
            rows_ >= kLeastRows * least_slices_);
  };
  for (int index = 0; index < count_of(graph_.nodes()); ++index) {
    if (!has_product[stages_[index]] || !gains(stages_[index])) rules_[index] = {};
  }
}

ValueId Stages::origin(ValueId value) const {
  while (is_view(graph_.producer(value).op)) value = graph_.producer(value).inputs[0];
  return value;
}

// A function of one value that only later stages read, such as the mask of a relu's gradient,
// moves to the first of them.
void Stages::delay_lone_functions() {
  first_reader_.assign(graph_.value_count(), INT32_MAX);
  last_reader_.assign(graph_.value_count(), 0);
  for (const ValueId result : graph_.results) first_reader_[result] = -1;
  for (int index = count_of(graph_.nodes()) - 1; index >= 0; --index) {
    const Node& node = graph_.nodes()[index];
    const ValueId output = node.output();
    if (is_view(node.op) && is_sliced(index)) {
      first_reader_[node.inputs[0]] =
          std::min(first_reader_[node.inputs[0]], first_reader_[output]);
      last_reader_[node.inputs[0]] = std::max(last_reader_[node.inputs[0]], last_reader_[output]);
      continue;
    }
    std::vector<ValueId> large;
    for (const ValueId input : node.inputs) {
      if (graph_.elements(origin(input)) == graph_.elements(output) && !contains(large, input))
        large.push_back(input);
    }
    if (is_sliced(index) && rules_of(node.op).elementwise && large.size() <= 1)
      stages_[index] = std::max(stages_[index], first_reader_[output]);
    for (int i = 0; i < count_of(node.inputs); ++i) {
      const int stage = is_sliced(index) && !rules_[index].is_fixed(i) ? stages_[index] : -1;
      first_reader_[node.inputs[i]] = std::min(first_reader_[node.inputs[i]], stage);
      last_reader_[node.inputs[i]] = std::max(last_reader_[node.inputs[i]], stage);
    }
  }
}

/// For each value, the one large value that it is a cheap function of; else itself.
std::vector<ValueId> Stages::find_roots() const {
  constexpr int kMostSteps = 8;
  std::vector<ValueId> roots(graph_.value_count());
  std::vector<int> steps(graph_.value_count());
  for (ValueId value = 0; value < graph_.value_count(); ++value) {
    roots[value] = value;
    const Node& node = graph_.producer(value);
    if (!is_in_slices(value) || stored_[value] || !is_cheap(node.op)) continue;
    std::vector<ValueId> sources;
    int count = node.op == Op::Convert ? 0 : 1;
    for (const ValueId input : node.inputs) {
      const ValueId source = origin(input);
      const bool is_free = graph_.elements(source) < graph_.elements(value) &&
                           (!is_in_slices(source) || stored_[source]);
      if (is_free) continue;
      if (!contains(sources, roots[source])) sources.push_back(roots[source]);
      count += steps[source];
    }
    if (sources.size() != 1 || count > kMostSteps) continue;
    roots[value] = sources[0];
    steps[value] = count;
  }
  return roots;
}

// Batch normalization shows the gain: later stages need its input, its output and the relu of that,
// and only the first is stored.
void Stages::choose_stored_values() {
  stored_.resize(graph_.value_count());
  std::vector<ValueId> crossing;
  for (ValueId value = 0; value < graph_.value_count(); ++value) {
    if (!is_in_slices(value) || is_view(graph_.producer(value).op)) continue;
    stored_[value] = first_reader_[value] < 0;
    if (last_reader_[value] > stages_[graph_.producer_index(value)]) crossing.push_back(value);
  }
  const std::vector<ValueId> roots = find_roots();
  std::vector<int> uses(graph_.value_count());
  for (const ValueId value : crossing) ++uses[roots[value]];
  for (const ValueId value : crossing) {
    const ValueId root = roots[value];
    const bool prefers_root =
        uses[root] > 1 || byte_size(graph_.type(root)) < byte_size(graph_.type(value));
    if (is_in_slices(root) && !stored_[root]) stored_[prefers_root ? root : value] = true;
  }
}

}  // namespace lockstep::cpu
