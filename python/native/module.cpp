// lockstep._native. The package's Python files give it its signatures, and shape its arguments.
#include "bindings.h"
#include "call.h"

namespace lockstep::python {
namespace {

Strategy open_strategy(const nb::kwargs& given) {
  std::string device = "cpu";
  StrategyOptions options;
  const Keywords read(given);
  read("device", device)("replicas", options.replicas)("threads", options.threads);
  read("timeout_seconds", options.timeout_seconds)("shard", options.shard);
  read("matmul_precision", options.matmul_precision);
  read("debug_nans", options.debug_nans)("profile", options.profile);
  return without_gil([&] { return Strategy::on(device, options); });
}

void bind_devices(nb::module_& module) {
  nb::class_<Strategy>(module, "Strategy")
      .def_static("on", open_strategy)
      .def("device", &Strategy::device)
      .def("replicas", &Strategy::replicas)
      .def("shard", &Strategy::shard)
      .def("hosts", &Strategy::hosts)
      .def("is_chief", &Strategy::is_chief)
      .def("executions", [](const Strategy& strategy) { return strategy.statistics().executions; })
      .def("profile", [](const Strategy& strategy) {
        const Profile profile = strategy.profile();
        return nb::make_tuple(from_text(profile.report), from_text(profile.trace));
      });
  module.def("list_devices", [] {
    nb::list reports;
    for (const DeviceReport& report : list_devices())
      reports.append(nb::make_tuple(report.name, report.usable, from_text(report.details)));
    return reports;
  });
}

void bind_optimizer(nb::module_& module) {
  nb::class_<Optimizer>(module, "Optimizer")
      .def_static("from_json",
                  [](nb::handle json) { return Optimizer::from_config(to_config(json)); })
      .def("to_json", [](const Optimizer& optimizer) { return optimizer.to_config().dump(); })
      .def("learning_rate", &Optimizer::learning_rate)
      .def("set_learning_rate", &Optimizer::set_learning_rate)
      .def("with_learning_rate", &Optimizer::with_learning_rate)
      .def("exclude_from_weight_decay", &Optimizer::exclude_from_weight_decay)
      .def("variables", &Optimizer::variables)
      .def("iterations", &Optimizer::iterations);
}

}  // namespace
}  // namespace lockstep::python

NB_MODULE(_native, module) {
  using namespace lockstep::python;
  // Models that a program still holds when it ends are no fault.
  nb::set_leak_warnings(false);
  connect_errors_and_warnings();
  module.attr("version") = LOCKSTEP_VERSION;
  module.def("set_random_seed", lockstep::set_random_seed);
  module.def("file_exists", [](nb::handle encoded) {
    const std::string path = to_path(encoded);
    return without_gil([&] { return lockstep::file_exists(path); });
  });
  bind_devices(module);
  bind_layers(module);
  bind_optimizer(module);
  bind_callbacks(module);
  bind_model(module);
  bind_tuner(module);
  bind_explain(module);
  bind_tensors();
  bind_relay(module);
  bind_traced_model(module);
}
