#include "nn/network.h"

#include <map>
#include <set>

#include "graph/trace.h"
#include "nn/catalog.h"
#include "nn/host_stage.h"
#include "nn/network_run.h"
#include "nn/remat.h"

namespace lockstep {
namespace {

/// Walks back from the outputs. Keras numbers layers as it first meets them.
struct Walk {
  std::vector<const LayerCall*> calls;
  /// The calls in the order in which Keras runs them.
  std::vector<const LayerCall*> schedule;
  std::vector<Layer> layers;
  std::set<const LayerCall*> seen;

  void visit(const LayerCall* start) {
    std::vector<std::pair<const LayerCall*, bool>> pending = {{start, false}};
    while (!pending.empty()) {
      const auto [call, operands_done] = pending.back();
      pending.pop_back();
      if (operands_done) calls.push_back(call);
      if (operands_done || !seen.insert(call).second) continue;
      if (!contains(layers, call->layer)) layers.push_back(call->layer);
      pending.emplace_back(call, true);
      std::vector<Symbol> operands = call->operands();
      std::reverse(operands.begin(), operands.end());
      for (const Symbol& operand : operands) pending.emplace_back(call_of(operand), false);
    }
  }

  /// Keras lists layers by their distance from the outputs, and weights files rely on that order.
  void sort_by_depth() {
    std::map<const LayerCall*, int> call_depths;
    std::map<const LayerDefinition*, int> layer_depths;
    const auto depth_of = [&](const LayerCall* call) -> int& {
      if (!call_depths.contains(call)) schedule.push_back(call);
      return call_depths[call];
    };
    for (const LayerCall* call : std::vector(calls.rbegin(), calls.rend())) {
      int& depth = layer_depths[&call->layer.definition()];
      depth = depth_of(call) = std::max(depth, depth_of(call));
      for (const Symbol& operand : call->operands()) {
        int& earlier = depth_of(call_of(operand));
        earlier = std::max(earlier, depth + 1);
      }
    }
    std::stable_sort(schedule.begin(), schedule.end(), [&](const LayerCall* a, const LayerCall* b) {
      return call_depths[a] > call_depths[b];
    });
    std::stable_sort(layers.begin(), layers.end(), [&](const Layer& a, const Layer& b) {
      return layer_depths[&a.definition()] > layer_depths[&b.definition()];
    });
  }
};

/// Casts an input, and adds or drops a last axis of size 1, as Keras does.
Tensor conform_input(const Tensor& given, const Symbol& declared) {
  const Shape expected = declared.shape().with(0, kUnknown);
  Tensor x = declared.dtype() == DType::String ? given : cast(given, declared.dtype());
  if (x.rank() == expected.rank() + 1 && x.dim(-1) == 1) x = squeeze(x, -1);
  if (x.rank() == expected.rank() - 1 && expected.back() == 1) x = expand_dims(x, -1);
  require(compatible(x.shape(), expected),
          "expected input \"{}\" of shape {}, got {}. Check that the data is batched and that its "
          "axes are the model's",
          declared.layer().name(), expected, given.shape());
  return x.with_mask(given.mask());
}

std::vector<std::string> names_of(const Symbols& symbols) {
  if (!symbols.names().empty()) return symbols.names();
  return symbols.map([](const Symbol& symbol) { return symbol.layer().name(); }).items();
}

}  // namespace

Network* as_network(const Layer& layer) { return dynamic_cast<Network*>(&layer.definition()); }

std::vector<std::string> Network::input_names() const { return names_of(inputs_); }

std::vector<std::string> Network::output_names() const { return names_of(outputs_); }

std::vector<Layer> Network::connect(const Symbols& inputs, const Symbols& outputs) {
  require(!inputs.empty() && !outputs.empty(), "a model needs at least one input and one output");
  Walk walk;
  for (const Symbol& output : in_keras_order(outputs)) {
    require(output.dtype() != DType::String, "a model cannot give text, but its output \"{}\" is",
            output.layer().name());
    walk.visit(call_of(output));
  }
  for (const Symbol& input : inputs) {
    require(is_input_layer(input.layer()),
            "a model's inputs must come from Input, but one comes from \"{}\"",
            input.layer().name());
    walk.visit(call_of(input));
  }
  for (const LayerCall* call : walk.calls) {
    const bool is_listed = std::any_of(inputs.begin(), inputs.end(),
                                       [&](const Symbol& input) { return call_of(input) == call; });
    require(is_listed || !is_input_layer(call->layer),
            "the outputs depend on \"{}\", which is not among the model's inputs",
            call->layer.name());
  }
  walk.sort_by_depth();
  inputs_ = inputs;
  outputs_ = outputs;
  calls_ = walk.calls;
  schedule_ = walk.schedule;
  state_of(*this).built = true;
  return walk.layers;
}

void Network::adopt(const std::vector<Layer>& layers) {
  std::set<std::string> names;
  for (const Layer& layer : layers) {
    require(!state_of(layer.definition()).named_by_user || names.insert(layer.name()).second,
            "two layers of a model are named \"{}\"; names must be unique", layer.name());
  }
  state_of(*this).parts.clear();
  std::map<std::string, int> counts;
  for (const Layer& layer : layers) {
    LayerDefinition::State& inner = state_of(layer.definition());
    while (!inner.named_by_user && !names.insert(inner.name).second)
      inner.name = next_layer_name(layer.class_name());
    if (inner.is_operation) continue;
    const std::string folder = "layers/" + snake_case(layer.class_name());
    const int count = counts[folder]++;
    state_of(*this).parts.push_back({count == 0 ? folder : text("{}_{}", folder, count), layer});
  }
}

Tensors Network::feed(NetworkRun& run, const Tensors& given, const CallOptions& options) const {
  const bool has_codes = !given.names().empty() && given.names().back().starts_with(kCodes);
  const std::vector<Tensor> ordered =
      has_codes ? given.items() : match_by_name(given, input_names(), "inputs");
  for (size_t i = 0; i < inputs_.size(); ++i)
    run.feed(inputs_[i], conform_input(ordered.at(i), inputs_[i]));
  return has_codes ? given : options.tensors;
}

Tensors Network::call(const Tensors& given, const CallOptions& options) {
  NetworkRun run;
  const Tensors codes = feed(run, given, options);
  size_t place = 0;
  const auto evaluate_next = [&](size_t count) {
    for (const size_t end = place + count; place < end; ++place) {
      const LayerCall& call = *schedule_[place];
      if (!is_input_layer(call.layer))
        run.evaluate(call, options.training, codes_of_call(codes, place));
    }
  };
  if (state_of(*this).remat && Trace::scope() == state_of(*this).name) {
    for (const auto stretch : stretches_to_remat(schedule_, outputs_))
      run.with_remat(stretch, [&] { evaluate_next(stretch.size()); });
  }
  evaluate_next(schedule_.size() - place);
  return run.values_of(outputs_);
}

}  // namespace lockstep
