#include "formats/config_edits.h"
#include "formats/legacy/upgrade.h"
#include "nn/catalog.h"

// Arithmetic on symbols left a layer that names a TensorFlow function, or until TensorFlow 2.3 a
// node of its graph. These become Keras 3's plain ops.
namespace lockstep {
namespace {

struct TensorFlowOp {
  /// Keras 3's class.
  std::string class_name;
  /// The last words of the functions' names, and the names of the graph's ops.
  std::vector<std::string> names;
  /// The keyword of the second operand, if there is one.
  std::string second{};
  /// From keywords to the options of the class.
  std::vector<std::pair<std::string, std::string>> options{};
};

const TensorFlowOp* find_tensorflow_op(const std::string& function) {
  static const std::vector<std::pair<std::string, std::string>> reduction = {
      {"axis", "axis"}, {"keepdims", "keepdims"}};
  static const std::vector<TensorFlowOp> ops = {
      {"Add", {"add", "Add", "AddV2"}, "y"},
      {"Subtract", {"subtract", "Sub"}, "y"},
      {"Multiply", {"multiply", "Mul"}, "y"},
      {"TrueDivide", {"truediv", "divide", "RealDiv"}, "y"},
      {"Power", {"pow", "Pow"}, "y"},
      {"Maximum", {"maximum", "Maximum"}, "y"},
      {"Minimum", {"minimum", "Minimum"}, "y"},
      {"Matmul", {"matmul"}, "b"},
      {"GetItem", {"getitem"}, "slice_spec"},
      {"Negative", {"negative", "Neg"}},
      {"Absolute", {"abs", "Abs"}},
      {"Square", {"square", "Square"}},
      {"Sqrt", {"sqrt", "Sqrt"}},
      {"Exp", {"exp", "Exp"}},
      {"Log", {"log", "Log"}},
      {"Tanh", {"tanh", "Tanh"}},
      {"Relu", {"relu", "Relu"}},
      {"Sigmoid", {"sigmoid", "Sigmoid"}},
      {"Sin", {"sin", "Sin"}},
      {"Cos", {"cos", "Cos"}},
      {"Erf", {"erf", "Erf"}},
      {"Rsqrt", {"rsqrt", "Rsqrt"}},
      {"Relu6", {"relu6", "Relu6"}},
      {"Silu", {"silu"}},
      {"Softplus", {"softplus", "Softplus"}},
      {"StopGradient", {"stop_gradient", "StopGradient"}},
      {"Softmax", {"softmax"}, "", {{"axis", "axis"}}},
      {"Cast", {"cast"}, "", {{"dtype", "dtype"}}},
      {"Clip", {"clip_by_value"}, "", {{"clip_value_min", "x_min"}, {"clip_value_max", "x_max"}}},
      {"Sum", {"reduce_sum"}, "", reduction},
      {"Mean", {"reduce_mean"}, "", reduction},
      {"Max", {"reduce_max"}, "", reduction},
      {"Min", {"reduce_min"}, "", reduction},
      {"Concatenate", {"concat"}, "", {{"axis", "axis"}}},
      {"Stack", {"stack"}, "", {{"axis", "axis"}}},
      {"ExpandDims", {"expand_dims"}, "", {{"axis", "axis"}}},
      {"Squeeze", {"squeeze"}, "", {{"axis", "axis"}}},
      {"Reshape", {"reshape"}, "", {{"shape", "newshape"}}},
      {"Transpose", {"transpose"}, "", {{"perm", "axes"}}},
  };
  const std::string name = function.substr(function.rfind('.') + 1);
  const auto found = std::find_if(ops.begin(), ops.end(),
                                  [&](const TensorFlowOp& op) { return contains(op.names, name); });
  return found == ops.end() ? nullptr : &*found;
}

void upgrade_index(Config& object) {
  if (object.has("start") && object.has("stop")) {
    object = Config::object({{"class_name", "__slice__"}, {"config", object}});
  } else if (has_class(object, {"__ellipsis__"})) {
    object.set("config", Config::object());
  }
}

/// A node keeps its constant operands apart, by position.
Config operands_of_node(const Config& constants, const Config& given) {
  std::vector<Config> operands = given.is_list() ? given.items() : std::vector{given};
  for (size_t i = 0; i <= operands.size(); ++i) {
    if (constants.has(std::to_string(i)))
      operands.insert(operands.begin() + static_cast<int64_t>(i), constants[std::to_string(i)]);
  }
  return Config::list(operands);
}

bool has_keyword_set(const Config& keywords) {
  return std::any_of(keywords.items().begin(), keywords.items().end(), [](const Config& value) {
    return !value.is_null() && value != Config(false);
  });
}

}  // namespace

std::string module_of_op(const std::string& class_name) {
  const auto is_among = [&](std::initializer_list<const char*> names) {
    return contains(names, class_name);
  };
  if (is_among({"Erf", "Rsqrt"})) return "keras.src.ops.math";
  if (is_among({"Cast", "ConvertToTensor", "StopGradient"})) return "keras.src.ops.core";
  if (is_among({"Elu", "Gelu", "HardSigmoid", "HardSilu", "LeakyRelu", "LogSigmoid", "LogSoftmax",
                "Normalize", "OneHot", "Relu", "Relu6", "Selu", "Sigmoid", "Silu", "Softmax",
                "Softplus", "Softsign"}))
    return "keras.src.ops.nn";
  return "keras.src.ops.numpy";
}

Config upgrade_tensorflow_op(const Config& description) {
  const bool is_node = has_class(description, {"TensorFlowOpLayer"});
  if (!is_node && !has_class(description, {"TFOpLambda", "SlicingOpLambda"})) return description;
  const Config& old = description["config"];
  const TensorFlowOp* op =
      find_tensorflow_op((is_node ? old["node_def"]["op"] : old["function"]).text());
  if (op == nullptr || description["inbound_nodes"].items().size() != 1) return description;

  const Config& call = description["inbound_nodes"].at(0);
  Config operands = is_node ? operands_of_node(old["constants"], call["args"].at(0)) : call["args"];
  Config keywords = call["kwargs"];
  if (keywords.has(op->second))
    operands.push_back(edit_objects(keywords[op->second], upgrade_index));
  Config options = Config::object({{"name", old["name"]}});
  for (const auto& [keyword, option] : op->options) {
    if (keywords.has(keyword)) options.set(option, keywords[keyword]);
    keywords.erase(keyword);
  }
  if (op->class_name == "Softmax" && options["axis"].is_null()) options.set("axis", -1);
  erase_keys(keywords, {"name", op->second.c_str()});
  if (has_keyword_set(keywords)) return description;

  Config upgraded = keras_object(module_of_op(op->class_name), op->class_name, options);
  upgraded.set("name", description["name"]);
  upgraded.set("inbound_nodes",
               Config::list({Config::object({{"args", operands}, {"kwargs", Config::object()}})}));
  return upgraded;
}

}  // namespace lockstep
