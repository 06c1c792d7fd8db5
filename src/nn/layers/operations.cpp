#include "nn/layers/operations.h"

namespace lockstep {
namespace {

using BinaryFunction = Tensor (*)(const Operand&, const Operand&);

class BinaryOperation : public BuiltIn {
 public:
  BinaryOperation(const std::string& class_name, BinaryFunction function)
      : BuiltIn(class_name, ""), function_(function) {}

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    const auto operand = [&](size_t position) -> Operand {
      const Config& argument = options.arguments[kPositionalArguments].at(position);
      if (argument.is_number()) return argument.number();
      return inputs[argument[kInputGap].integer()];
    };
    return function_(operand(0), operand(1));
  }

  bool autocasts() const override { return false; }

  Config describe(const Config& options) const override {
    Config description = keras_object("keras.src.ops.numpy", class_name(),
                                      Config::object({{"name", options["name"]}}));
    description.set("registered_name", class_name());
    return description;
  }

 private:
  BinaryFunction function_;
};

}  // namespace

Catalog<Layer> operation_layers() {
  return {{{"NotEqual"}, [](const Config& /*options*/) {
             return Layer(BinaryOperation("NotEqual", not_equal));
           }}};
}

}  // namespace lockstep
