#include "nn/taps.h"

#include <set>

#include "core/numbers.h"
#include "nn/host_stage.h"
#include "nn/network_run.h"

namespace lockstep {

std::vector<Tap> tap_inputs(const Network& network, const Tensors& given,
                            const std::vector<Layer>& stops) {
  const std::vector<const LayerCall*>& schedule = network.schedule();
  const auto is_stop = [&](const Layer& layer) { return contains(stops, layer); };
  std::set<const LayerCall*> stopped;
  std::set<const LayerCall*> needed;
  for (size_t place = schedule.size(); place-- > 0;) {
    const LayerCall* const call = schedule[place];
    const Layer& layer = call->layer;
    if (as_network(layer) != nullptr ? std::ranges::any_of(flatten_layers(layer), is_stop)
                                     : is_stop(layer))
      stopped.insert(call);
    if (!stopped.contains(call) && !needed.contains(call)) continue;
    for (const Symbol& operand : call->operands()) needed.insert(call_of(operand));
  }

  NetworkRun run;
  const Tensors codes = network.feed(run, given, {});
  std::set<const LayerCall*> unknown;
  std::vector<Tap> taps;
  for (size_t place = 0; place < schedule.size(); ++place) {
    const LayerCall& call = *schedule[place];
    if (is_input_layer(call.layer)) continue;
    const bool is_reached = std::ranges::none_of(
        call.operands(), [&](const Symbol& operand) { return unknown.contains(call_of(operand)); });
    if (is_reached && needed.contains(&call) && !stopped.contains(&call)) {
      run.evaluate(call, false, codes_of_call(codes, place));
      continue;
    }
    unknown.insert(&call);
    if (!is_reached || !stopped.contains(&call)) continue;
    if (const Network* const inner = as_network(call.layer)) {
      Tensors inputs = match_by_name(run.values_of(call.inputs), inner->input_names(), "inputs");
      const Tensors own = codes_of_call(codes, place);
      for (size_t i = 0; i < own.size(); ++i) inputs.add(own.names()[i], own[i]);
      append(taps, tap_inputs(*inner, inputs, stops));
    } else {
      taps.push_back(Tap{call.layer, run.values_of(call.all_inputs())[0]});
    }
  }
  return taps;
}

}  // namespace lockstep
