#include "bindings.h"
#include "call.h"

namespace lockstep::python {
namespace {

/// Returns the JSON, the report and the SVG.
nb::tuple tune_model(Model& model, nb::handle arrays, const nb::kwargs& given) {
  Attention attention;
  TuneOptions options{.between_steps = [&] { attention.attend(); }};
  const Keywords read(given);
  read("batch_sizes", options.batch_sizes)("max_memory_bytes", options.max_memory_bytes);
  read("trial_steps", options.trial_steps)("max_seconds", options.max_seconds);
  const Data data = to_data(arrays);
  const Tuning tuning = without_gil([&] { return tune(model, data, options); });
  return nb::make_tuple(tuning.to_json(), tuning.report(), tuning.to_svg());
}

}  // namespace

void bind_tuner(nb::module_& module) {
  module.def("tune", tune_model);
  module.def("scale_learning_rate", [](double rate, std::int64_t from_batch, std::int64_t to_batch,
                                       bool is_linear) {
    return scale_learning_rate(rate, from_batch, to_batch,
                               is_linear ? ScalingRule::Linear : ScalingRule::SquareRoot);
  });
}

}  // namespace lockstep::python
