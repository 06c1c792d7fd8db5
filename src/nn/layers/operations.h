#pragma once

#include <map>

#include "nn/layers/built_in.h"

// The plain ops that Keras leaves in a saved graph: `a + b`, a slice, a call of keras.ops, or the
// comparison that makes a mask.
namespace lockstep {

bool is_operation_module(const Config& module);
Layer make_operation(const std::string& module, const std::string& class_name,
                     const Config& settings);

/// What an op is given: arguments in each call, and settings in its config.
struct OperationCall {
  const Tensors& inputs;
  const CallOptions& options;
  const Config& settings;

  const Config& argument(size_t position) const;
  /// An input or a constant.
  Tensor value_of(const Config& given) const;
  Tensor tensor(size_t position = 0) const { return value_of(argument(position)); }
  Operand operand(size_t position) const;
  /// The members of the first argument.
  std::vector<Tensor> list() const;

  int axis(const char* key = "axis") const;
  /// Empty if the setting is null.
  Axes axes(const char* key = "axis") const;
  bool keepdims() const { return settings["keepdims"] == Config(true); }
  /// Throws unless a setting is null or has the one value that is supported.
  void expect(const char* key, const Config& supported) const;
};

using OperationTable = std::map<std::string, Tensors (*)(const OperationCall&)>;

OperationTable arithmetic_operations();
OperationTable shape_operations();

}  // namespace lockstep
