#include "nn/layers/operations.h"

#include "core/convert.h"

namespace lockstep {
namespace {

class OperationLayer : public BuiltIn {
 public:
  OperationLayer(std::string module, const std::string& class_name, const Config& settings,
                 OperationTable::mapped_type function)
      : BuiltIn(class_name, settings["name"].is_text() ? settings["name"].text() : ""),
        module_(std::move(module)),
        settings_(settings),
        function_(function) {
    state_of(*this).is_operation = true;
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    return function_({inputs, options, settings_}).map([](const Tensor& y) {
      return y.with_mask({});
    });
  }

  bool autocasts() const override { return false; }

  Config describe(const Config& options) const override {
    Config settings = settings_;
    settings.set("name", options["name"]);
    Config description = keras_object(module_, class_name(), settings);
    description.set("registered_name", class_name());
    return description;
  }

 private:
  std::string module_;
  Config settings_;
  OperationTable::mapped_type function_;
};

Symbol apply_operation(const std::string& class_name, const std::vector<SymbolOperand>& operands) {
  Symbols inputs;
  Config positional = Config::list();
  for (const SymbolOperand& operand : operands) {
    positional.push_back(operand.symbol ? Config::object({{kInputGap, std::ssize(inputs)}})
                                        : operand.number);
    if (operand.symbol) inputs.add(*operand.symbol);
  }
  const Layer operation = make_operation("keras.src.ops.numpy", class_name, Config::object());
  return operation(inputs, {.arguments = Config::object({{kPositionalArguments, positional}})});
}

}  // namespace

bool is_operation_module(const Config& module) {
  return module.is_text() &&
         (module.text().starts_with("keras.src.ops.") || module.text() == "keras.ops");
}

Layer make_operation(const std::string& module, const std::string& class_name,
                     const Config& settings) {
  static const OperationTable table = [] {
    OperationTable all = arithmetic_operations();
    all.merge(shape_operations());
    return all;
  }();
  require(table.contains(class_name), "this op of {} is not supported", module);
  return OperationLayer(module, class_name, settings, table.at(class_name));
}

const Config& OperationCall::argument(size_t position) const {
  return options.arguments[kPositionalArguments].at(position);
}

Tensor OperationCall::value_of(const Config& given) const {
  if (given.has(kInputGap)) return inputs[given[kInputGap].integer()];
  const Array values = Numbers::from_config(given).array;
  const Config& dtype = given["config"]["dtype"];
  const DType stated = dtype.is_text() ? parse_dtype(dtype.text()) : DType::Float32;
  return constant(values.astype(stated == DType::BFloat16 ? stated : compute_dtype_of(stated)));
}

Operand OperationCall::operand(size_t position) const {
  if (argument(position).is_number()) return argument(position).number();
  return tensor(position);
}

std::vector<Tensor> OperationCall::list() const {
  std::vector<Tensor> members;
  for (const Config& member : argument(0).items()) members.push_back(value_of(member));
  return members;
}

int OperationCall::axis(const char* key) const {
  return with_context(text("option \"{}\"", key),
                      [&] { return detail::decode<int>(settings[key]); });
}

Axes OperationCall::axes(const char* key) const {
  return settings[key].is_null() ? Axes() : detail::decode<Axes>(settings[key]);
}

void OperationCall::expect(const char* key, const Config& supported) const {
  require(settings[key].is_null() || settings[key] == supported,
          "option \"{}\": only {} is supported, got {}", key, supported, settings[key]);
}

Symbol operator+(const SymbolOperand& a, const SymbolOperand& b) {
  return apply_operation("Add", {a, b});
}
Symbol operator-(const SymbolOperand& a, const SymbolOperand& b) {
  return apply_operation("Subtract", {a, b});
}
Symbol operator*(const SymbolOperand& a, const SymbolOperand& b) {
  return apply_operation("Multiply", {a, b});
}
Symbol operator/(const SymbolOperand& a, const SymbolOperand& b) {
  return apply_operation("TrueDivide", {a, b});
}
Symbol operator-(const Symbol& x) { return apply_operation("Negative", {x}); }

}  // namespace lockstep
