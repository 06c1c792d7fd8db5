// Layers, and what it takes to keep a live Keras model and its copy in step.
#include "bindings.h"
#include "call.h"

namespace lockstep::python {
namespace {

nb::object read_variable(const Variable& variable) {
  return from_array(without_gil([&] { return variable.value(); }));
}

void write_variable(const Variable& variable, nb::handle array) {
  const Array value = to_array(array);
  run_without_gil([&] { variable.set_value(value); });
}

void set_weight_options(const Layer& layer, const Variable& weight, bool trainable,
                        nb::handle regularizer, nb::handle constraint) {
  layer.set_weight_options(weight, {.regularizer = Regularizer::from_config(to_config(regularizer)),
                                    .constraint = Constraint::from_config(to_config(constraint)),
                                    .trainable = trainable});
}

}  // namespace

void bind_layers(nb::module_& module) {
  nb::class_<Variable>(module, "Variable")
      .def("name", &Variable::name)
      .def("shape",
           [](const Variable& variable) -> std::vector<std::int64_t> { return variable.shape(); })
      .def("value", read_variable)
      .def("set_value", write_variable)
      .def("is_same",
           [](const Variable& variable, const Variable& other) { return variable == other; });
  nb::class_<Layer>(module, "Layer")
      .def("name", &Layer::name)
      .def("class_name", &Layer::class_name)
      .def("to_json", [](const Layer& layer) { return layer.to_config().dump(); })
      .def("trainable", &Layer::trainable)
      .def("set_trainable", &Layer::set_trainable)
      .def("get_layer", &Layer::get_layer)
      .def("layers", &Layer::layers)
      .def("weights", &Layer::weights)
      .def("running_state", &Layer::running_state)
      .def("set_weight_options", set_weight_options);
}

}  // namespace lockstep::python
