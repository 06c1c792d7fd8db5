#include "train/explain.h"

#include "bindings.h"
#include "call.h"

namespace lockstep::python {
namespace {

nb::str explain_model(Model& model, nb::handle arrays, std::optional<bool> trains,
                      std::optional<int64_t> batch_size, int64_t unknown_size,
                      const std::string& emit, const std::string& topology,
                      const std::string& shard, bool estimate) {
  ExplainOptions options{.batch_size = batch_size,
                         .unknown_size = unknown_size,
                         .emit = emit,
                         .topology = topology,
                         .shard = shard,
                         .estimate = estimate};
  if (!arrays.is_none()) options.batch = to_element(arrays);
  const bool has_loss = !model.compile_options().loss.empty();
  const Phase phase = trains.value_or(has_loss) ? Phase::Train : Phase::Predict;
  return from_text(without_gil([&] { return explain_phase(model, phase, options); }));
}

/// Its weights stay in the file.
Model load_for_topology(nb::handle encoded, const std::string& topology) {
  const std::string path = to_path(encoded);
  return without_gil([&] { return load_model(path, Strategy::for_topology(topology)); });
}

}  // namespace

void bind_explain(nb::module_& module) {
  module.def("load_for_topology", load_for_topology);
  module.def("explain", explain_model, nb::arg("model"), nb::arg("batch").none(),
             nb::arg("trains").none(), nb::arg("batch_size").none(), nb::arg("unknown_size"),
             nb::arg("emit"), nb::arg("topology"), nb::arg("shard"), nb::arg("estimate"));
}

}  // namespace lockstep::python
