#include "backend/cpu/fusion.h"

#include <map>

#include "backend/cpu/products.h"
#include "graph/op_rules.h"

namespace lockstep::cpu {
namespace {

/// How `small` stands to `large`, of which it is a reduction or the source of a broadcast.
Access relate(const Shape& small, const Shape& large) {
  if (small.elements() == large.elements()) return {-1};
  if (small.elements() == 1) return {-1, Extent::Scalar};
  std::vector<bool> runs;  // For each run of axes, whether `small` has them too.
  for (int axis = 0; axis < large.rank(); ++axis) {
    const bool kept = small[axis] != 1;
    if (large[axis] != 1 && (runs.empty() || runs.back() != kept)) runs.push_back(kept);
  }
  if (runs.size() != 2) return {-1};
  if (runs.front()) return {-1, Extent::Rows, large.elements() / small.elements()};
  return {-1, Extent::Columns, small.elements()};
}

bool widens_bfloat16(const Graph& graph, const Node& node) {
  return node.op == Op::Convert && node.get<DType>() == DType::Float32 &&
         graph.type(node.inputs[0]).dtype == DType::BFloat16;
}

/// What a fused kernel reads for `value`. It widens bfloat16 itself, so no wide copy is stored.
ValueId source_of(const Graph& graph, ValueId value) {
  const Node& node = graph.producer(storage_of(graph, value));
  return storage_of(graph, widens_bfloat16(graph, node) ? node.inputs[0] : value);
}

std::optional<FusedNode> as_fused(const Graph& graph, int index) {
  const Node& node = graph.nodes()[index];
  const bool is_float32 = graph.type(node.output()).dtype == DType::Float32;
  if (node.op == Op::ReduceSum || node.op == Op::ReduceMax) {
    const ValueId input = node.inputs[0];
    const Access left = relate(graph.shape(node.output()), graph.shape(input));
    if (left.extent == Extent::Whole || !is_float32) return std::nullopt;
    return FusedNode{
        index, {{source_of(graph, input)}}, graph.elements(input), left.columns, left.extent};
  }
  if (node.op == Op::Softmax) {
    const Shape& shape = graph.shape(node.output());
    return FusedNode{index, {{source_of(graph, node.inputs[0])}}, shape.elements(), shape.back()};
  }
  // What reads the gradient of an embedding then finds its rows in the cache.
  if (node.op == Op::ScatterAdd && is_float32 && node.get<LookupSpec>().axis == 0) {
    const int64_t size = graph.elements(node.output());
    const int64_t width = size / graph.shape(node.output())[0];
    return FusedNode{index,
                     {{storage_of(graph, node.inputs[0]), Extent::Scattered},
                      {storage_of(graph, node.inputs[1]), Extent::Scattered}},
                     size,
                     width > 1 ? width : 0};
  }
  if (!is_tuned_elementwise(graph, node) && node.op != Op::Iota) return std::nullopt;
  FusedNode fused{index, {}, graph.elements(node.output())};
  for (const ValueId input : node.inputs) {
    Access access = access_to(graph, input);
    if (fused.columns == 0) fused.columns = access.columns;
    if (access.columns != 0 && access.columns != fused.columns) access = {storage_of(graph, input)};
    fused.inputs.push_back(access);
  }
  return fused;
}

/// Widens `into` to take in a fusion of `size` and `columns`, if one matrix suits both.
bool unify_matrices(Fusion& into, int64_t size, int64_t columns) {
  if (size == into.size && (columns == 0 || into.columns == 0 || columns == into.columns)) {
    into.columns = std::max(into.columns, columns);
    return true;
  }
  if (columns == 0 && size * into.columns == into.size) return true;
  if (into.columns != 0 || into.size * columns != size) return false;
  into.size = size;
  into.columns = columns;
  return true;
}

/// A unit is numbered by the node at whose place it runs.
class Grouper {
 public:
  explicit Grouper(const Graph& graph)
      : graph_(graph),
        fused_(graph.nodes().size()),
        unit_of_(graph.nodes().size()),
        readers_(graph.value_count()) {
    for (const ValueId result : graph.results) readers_[origin(result)].push_back(kOutside);
    for (int index = count_of(graph.nodes()) - 1; index >= 0; --index) {
      const Node& node = graph.nodes()[index];
      const bool is_bypassed = widens_bfloat16(graph, node) && readers_[node.output()].empty();
      unit_of_[index] = is_bypassed ? kOutside : index;
      if (is_view(node.op) || is_bypassed) continue;
      const std::optional<FusedNode>& fused = fused_[index] = as_fused(graph, index);
      for (size_t i = 0; i < node.inputs.size(); ++i)
        readers_[origin(fused ? fused->inputs[i].source : node.inputs[i])].push_back(index);
    }
  }

  std::vector<Unit> run() {
    for (int index = 0; index < count_of(graph_.nodes()); ++index) {
      const Op op = graph_.nodes()[index].op;
      if (!fused_[index] && unit_of_[index] == index && !units_.contains(index) && !is_view(op) &&
          op != Op::Parameter && op != Op::Constant) {
        add_single(index);
      }
    }
    for (int index = count_of(graph_.nodes()) - 1; index >= 0; --index) {
      if (fused_[index]) sink(*fused_[index]);
    }
    for (auto unit = units_.begin(); unit != units_.end();) {
      unit = hoist(unit->first) ? units_.erase(unit) : std::next(unit);
    }
    std::vector<Unit> ordered;
    for (auto& [place, unit] : units_) {
      std::sort(unit.fusion.nodes.begin(), unit.fusion.nodes.end(),
                [](const FusedNode& a, const FusedNode& b) { return a.index < b.index; });
      ordered.push_back(std::move(unit));
    }
    return ordered;
  }

 private:
  static constexpr int kOutside = INT32_MAX;

  ValueId origin(ValueId value) const {
    while (is_view(graph_.producer(value).op)) value = graph_.producer(value).inputs[0];
    return value;
  }
  int place_of(int reader) const { return reader == kOutside ? kOutside : unit_of_[reader]; }

  bool is_alike(ValueId a, ValueId b) const { return graph_.type(a).dtype == graph_.type(b).dtype; }

  /// The only node that reads `value`, if it is an `op` that reads all of it, as its first operand
  /// or else its last.
  const FusedNode* only_reader(ValueId value, Op op) const {
    const std::vector<int>& readers = readers_[value];
    if (readers.size() != 1 || readers[0] == kOutside || graph_.nodes()[readers[0]].op != op)
      return nullptr;
    const std::optional<FusedNode>& reader = fused_[readers[0]];
    if (!is_alike(graph_.nodes()[readers[0]].output(), value)) return nullptr;
    const auto is_value = [&](const Access& access) {
      return access.source == value && access.extent == Extent::Whole;
    };
    return reader && std::ranges::any_of(reader->inputs, is_value) ? &*reader : nullptr;
  }

  static const Access& other_operand(const FusedNode& sum, ValueId value) {
    return sum.inputs[sum.inputs[0].source == value ? 1 : 0];
  }

  /// An addend that is ready before the product costs it nothing to wait for.
  bool suits_as_addend(const Access& access, int product) const {
    const int maker = graph_.producer_index(access.source);
    const Op op = graph_.nodes()[maker].op;
    return access.extent == Extent::Whole && !is_view(op) &&
           (op == Op::Parameter || unit_of_[maker] < product);
  }

  void add_single(int index) {
    const Node node = unwrapped(graph_.nodes()[index]);
    Epilogue epilogue{.output = node.output()};
    int place = index;
    const auto absorb = [&](int reader) {
      unit_of_[index] = unit_of_[place] = reader;
      place = reader;
      epilogue.output = graph_.nodes()[reader].output();
      fused_[reader].reset();
    };
    const bool convolves = node.op == Op::Conv || node.op == Op::ConvInputGrad;
    const DType dtype = graph_.type(node.output()).dtype;
    if ((dtype == DType::Float32 || dtype == DType::BFloat16) &&
        (node.op == Op::MatMul || (convolves && node.get<Window>().groups == 1))) {
      if (const FusedNode* sum = only_reader(epilogue.output, Op::Add)) {
        const Access bias = other_operand(*sum, epilogue.output);
        if (graph_.elements(bias.source) == graph_.shape(node.output()).back() &&
            bias.extent != Extent::Rows && is_alike(bias.source, node.output())) {
          epilogue.bias = bias.source;
          absorb(sum->index);
        }
      }
      if (const FusedNode* sum = only_reader(epilogue.output, Op::Add)) {
        const Access addend = other_operand(*sum, epilogue.output);
        if (suits_as_addend(addend, index) && is_alike(addend.source, node.output())) {
          epilogue.addend = addend.source;
          epilogue.may_overwrite_addend = addend.source != epilogue.bias &&
                                          std::ranges::none_of(node.inputs, [&](ValueId input) {
                                            return origin(input) == addend.source;
                                          });
          absorb(sum->index);
        }
      }
      if (const FusedNode* relu = only_reader(epilogue.output, Op::Relu)) {
        epilogue.relu = true;
        absorb(relu->index);
      }
    }
    units_[place] = {{}, index, epilogue};
  }

  /// Whether an access finds a value of its own fusion ready within the same tile.
  bool is_tile_local(const Access& access) const {
    const std::optional<FusedNode>& producer = fused_[graph_.producer_index(access.source)];
    const auto by_rows = [](Extent extent) {
      return extent == Extent::Whole || extent == Extent::Rows;
    };
    return producer && by_rows(producer->output) && by_rows(access.extent);
  }

  /// Joins the first unit that reads the node's value, which delays nothing.
  void sink(const FusedNode& node) {
    const ValueId value = graph_.nodes()[node.index].output();
    int first = kOutside;
    for (const int reader : readers_[value]) first = std::min(first, place_of(reader));
    const auto reads_locally = [&](int reader) {
      if (place_of(reader) != first) return true;
      const std::optional<FusedNode>& fused = fused_[reader];
      return fused &&
             std::all_of(fused->inputs.begin(), fused->inputs.end(), [&](const Access& access) {
               return origin(access.source) != value || is_tile_local(access);
             });
    };
    if (first != kOutside &&
        std::all_of(readers_[value].begin(), readers_[value].end(), reads_locally) &&
        unify_matrices(units_[first].fusion, node.size, node.columns)) {
      unit_of_[node.index] = first;
      units_[first].fusion.nodes.push_back(node);
    } else {
      units_[node.index].fusion = {{node}, node.size, node.columns};
    }
  }

  /// Merges a fusion into an earlier one that makes or reads the same data, if its inputs are ready
  /// there.
  bool hoist(int place) {
    const Fusion& fusion = units_[place].fusion;
    std::vector<int> candidates;
    int earliest = 0;
    for (const FusedNode& node : fusion.nodes) {
      for (const Access& access : node.inputs) {
        const int maker = graph_.producer_index(origin(access.source));
        const Op op = graph_.nodes()[maker].op;
        if (unit_of_[maker] == place) continue;
        if (op != Op::Parameter && op != Op::Constant)
          earliest = std::max(earliest, unit_of_[maker] + (is_tile_local(access) ? 0 : 1));
        if (access.extent != Extent::Whole) continue;
        candidates.push_back(unit_of_[maker]);
        for (const int reader : readers_[origin(access.source)])
          candidates.push_back(place_of(reader));
      }
    }
    std::sort(candidates.begin(), candidates.end());
    for (const int candidate : candidates) {
      if (candidate < earliest || candidate >= place || !units_.contains(candidate)) continue;
      Fusion& target = units_[candidate].fusion;
      if (target.nodes.empty() || !unify_matrices(target, fusion.size, fusion.columns)) continue;
      for (const FusedNode& node : fusion.nodes) unit_of_[node.index] = candidate;
      append(target.nodes, fusion.nodes);
      return true;
    }
    return false;
  }

  const Graph& graph_;
  std::vector<std::optional<FusedNode>> fused_;
  std::vector<int> unit_of_;
  /// For each value, the nodes that read it, directly or through views.
  std::vector<std::vector<int>> readers_;
  std::map<int, Unit> units_;
};

}  // namespace

bool is_tuned_elementwise(const Graph& graph, const Node& node) {
  using enum DType;
  // Seeds are uint32, and these ops treat them as they do int32.
  constexpr std::array kSignless = {Op::Add,   Op::Sub,      Op::Mul,       Op::And,
                                    Op::Or,    Op::Xor,      Op::ShiftLeft, Op::ShiftRight,
                                    Op::Equal, Op::NotEqual, Op::Select,    Op::Bitcast};
  const bool ignores_signs =
      contains(kSignless, node.op) || (node.op == Op::Convert && !is_float(node.get<DType>()) &&
                                       !is_float(graph.type(node.inputs[0]).dtype));
  const auto is_tuned = [&](ValueId value) {
    const DType dtype = graph.type(value).dtype;
    return contains(std::array{Float32, Int32, Bool, BFloat16}, dtype) ||
           (dtype == UInt32 && ignores_signs);
  };
  const bool divides_integers = node.op == Op::Div && graph.type(node.output()).dtype == Int32;
  return rules_of(node.op).elementwise && node.op != Op::Atan2 && node.op != Op::Assign &&
         node.op != Op::Shortcut && !divides_integers && is_tuned(node.output()) &&
         std::ranges::all_of(node.inputs, is_tuned);
}

ValueId storage_of(const Graph& graph, ValueId value) {
  while (graph.producer(value).op == Op::Reshape) value = graph.producer(value).inputs[0];
  return value;
}

Access access_to(const Graph& graph, ValueId value) {
  const ValueId stored = source_of(graph, value);
  const Node& node = graph.producer(stored);
  if (node.op != Op::Broadcast) return {stored};
  Access access = relate(graph.shape(node.inputs[0]), graph.shape(stored));
  access.source = access.extent == Extent::Whole ? stored : source_of(graph, node.inputs[0]);
  return access;
}

std::vector<Unit> group_into_units(const Graph& graph) { return Grouper(graph).run(); }

}  // namespace lockstep::cpu
