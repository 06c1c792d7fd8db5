#pragma once

#include "convert.h"

namespace lockstep::python {

void bind_callbacks(nb::module_& module);
void bind_explain(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_model(nb::module_& module);
void bind_relay(nb::module_& module);
void bind_traced_model(nb::module_& module);
void bind_tuner(nb::module_& module);
/// Makes the module lockstep._ops.
void bind_tensors();
void bind_ops(nb::module_& module);

/// The callbacks in a list that outlives the run, and then one that attends to Ctrl-C.
std::vector<CallbackRef> to_callbacks(nb::handle callbacks);

}  // namespace lockstep::python
