// lockstep._ops: tensors, variables, control flow and gradients.
#include "bindings.h"
#include "call.h"
#include "casters.h"
#include "graph/autodiff.h"
#include "graph/lazy.h"
#include "runtime/lazy_values.h"
#include "runtime/step_context.h"

namespace lockstep::python {
namespace {

using Parts = std::vector<std::optional<Tensor>>;

std::optional<Tensor> if_defined(const Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

// NumPy has no bfloat16 of its own, so those travel as their bits.
Array exact_array(nb::handle array) {
  if (nb::cast<std::string>(array.attr("dtype").attr("name")) != "bfloat16") return to_array(array);
  const Array bits = to_array(array.attr("view")("uint16"));
  return Array::copy_of(bits.bytes(), DType::BFloat16, bits.shape());
}

nb::object exact_numpy(const Array& array) {
  if (array.dtype() != DType::BFloat16) return from_array(array);
  return from_array(Array::copy_of(array.bytes(), DType::UInt16, array.shape()))
      .attr("view")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
}

/// Python's `with` around an object that acts for as long as it lives.
template <class Guard>
struct Entered {
  std::function<void(std::optional<Guard>&)> make;
  std::shared_ptr<std::optional<Guard>> guard = std::make_shared<std::optional<Guard>>();
};

template <class Guard>
void bind_entered(nb::module_& module, const char* name) {
  nb::class_<Entered<Guard>>(module, name)
      .def("__enter__", [](const Entered<Guard>& entered) { entered.make(*entered.guard); })
      .def("__exit__", [](const Entered<Guard>& entered, const nb::args& /*error*/) {
        entered.guard->reset();
      });
}

void bind_values(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", nb::dynamic_attr(), nb::is_weak_referenceable())
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", [](const Tensor& x) { return nb::tuple(nb::cast(x.shape())); })
      .def_prop_ro("ndim", &Tensor::rank)
      .def_prop_ro("is_traced", [](const Tensor& x) { return LazyNode::of(x) == nullptr; })
      .def("alias", [](const Tensor& x) { return x; })
      .def("numpy",
           [](const Tensor& x) { return exact_numpy(without_gil([&] { return x.value(); })); });
  module.def("constant",
             [](nb::handle array) { return emit(Op::Constant, {}, exact_array(array)); });

  // A class can be bound only once, and lockstep._native has this one.
  module.attr("Variable") = nb::type<Variable>();
  nb::borrow<nb::class_<Variable>>(nb::type<Variable>())
      .def("__init__",
           [](Variable* self, const Tensor& value, const std::string& name) {
             new (self) Variable(without_gil([&] { return deferred_variable(value, name); }));
           })
      .def("read", &Variable::read)
      .def("assign",
           [](const Variable& variable, const Tensor& value) {
             Trace::active() ? variable.assign(value)
                             : run_without_gil([&] { variable.assign(value); });
           })
      .def("numpy", [](const Variable& variable) {
        return exact_numpy(without_gil([&] { return variable.value(); }));
      });
}

void bind_tracing(nb::module_& module) {
  bind_entered<Trace::Session>(module, "_Outside");
  bind_entered<Trace::Scope>(module, "_Scope");
  bind_entered<StepContext>(module, "_Rehearsal");
  module.def("is_tracing", Trace::active)
      .def("in_body", Trace::in_body)
      .def("current_scope", Trace::scope);
  module.def("outside_step", [] {
    return Entered<Trace::Session>{
        [](auto& session) { session.emplace(static_cast<Trace*>(nullptr)); }};
  });
  module.def("scope", [](const std::string& name) {
    return Entered<Trace::Scope>{[name](auto& scope) { scope.emplace(name); }};
  });
  module.def("rehearsal",
             [] { return Entered<StepContext>{[](auto& context) { context.emplace(); }}; });
  module.def("placeholder", [](const Shape& shape, DType dtype) {
    return StepContext::current().add_feed({dtype, shape});
  });
  module.def("check", check);
  module.def("print", [](const std::string& label, const Tensor& value) {
    run_without_gil([&] { lockstep::print(label, value); });
  });
}

void bind_control(nb::module_& module) {
  using Pair = std::pair<TensorList, TensorList>;
  using Items = const TensorList&;
  module.def("cond", cond).def("remat", remat);
  module.def("while_loop", while_loop, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("scan", [](const std::function<Pair(Items, Items)>& body, Items carry, Items sequences,
                        bool reverse) {
    const auto step = [&](Items now, Items items) {
      const auto [next, outputs] = body(now, items);
      return ScanResult{next, outputs};
    };
    const ScanResult result = scan(step, carry, sequences, reverse);
    return Pair(result.carry, result.outputs);
  });
  module.def("custom_gradient", [](const nb::callable& function, Items inputs) {
    const auto forward = [&](Items given) {
      const auto [outputs, gradient] =
          nb::cast<std::pair<TensorList, TensorFunction>>(function(given));
      return WithGradient{outputs, gradient};
    };
    return custom_gradient(forward, inputs);
  });
  module.def("pull_back", [](Items outputs, Items cotangents, Items inputs) {
    Parts parts;
    for (const Tensor& part : backpropagate(outputs, cotangents, inputs))
      parts.push_back(if_defined(part));
    return parts;
  });
  module.def("variable_gradients", [](const Tensor& loss, const std::vector<Variable>& variables) {
    Parts parts;
    for (const Gradient& gradient : gradients(loss, variables))
      parts.push_back(if_defined(gradient.value));
    return parts;
  });
}

}  // namespace

void bind_tensors() {
  auto module = nb::borrow<nb::module_>(PyImport_AddModule("lockstep._ops"));
  bind_values(module);
  bind_tracing(module);
  bind_control(module);
  bind_ops(module);
}

}  // namespace lockstep::python
