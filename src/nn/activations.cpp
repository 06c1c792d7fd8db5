#include <map>
#include <numbers>

#include "lockstep/layer.h"
#include "nn/activations.h"

#include "graph/trace.h"
#include "nn/catalog.h"

namespace lockstep {
namespace {

constexpr const char* kApproximateGelu = "gelu_approximate";

/// Keras has that one among its ops, and not among its activations.
Config describe_activation(const std::string& name) {
  if (name != kApproximateGelu) return name;
  Config description = keras_object("keras.ops", "function", "gelu");
  description.set("registered_name", "gelu");
  return description;
}

Tensor relu6(const Tensor& x) { return where(x >= 6, 6, relu(x)); }

Tensor gated_linear(const Tensor& x) {
  const std::vector<Tensor> halves = split(x, 2, -1);
  return halves[0] * sigmoid(halves[1]);
}

using ActivationTable = std::map<std::string, Tensor (*)(const Tensor&)>;

const ActivationTable& activation_table() {
  using T = const Tensor&;
  static const ActivationTable table = {
      {"linear", [](T x) { return x; }},
      {"relu", relu},
      {"relu6", relu6},
      {"leaky_relu", [](T x) { return leaky_relu(x, 0.2); }},
      {"elu", [](T x) { return exponential_linear(x, 1); }},
      {"celu", [](T x) { return exponential_linear(x, 1); }},
      {"selu", [](T x) { return 1.0507009873554805 * exponential_linear(x, 1.6732632423543772); }},
      {"gelu",
       [](T x) { return emit(Op::Gelu, {is_float(x.dtype()) ? x : cast(x, DType::Float32)}); }},
      {kApproximateGelu, approximate_gelu},
      {"sigmoid", sigmoid},
      {"hard_sigmoid", [](T x) { return relu6(x + 3) / 6; }},
      {"keras2_hard_sigmoid", [](T x) { return clip(x * 0.2 + 0.5, 0, 1); }},
      {"log_sigmoid", [](T x) { return -softplus(-x); }},
      {"tanh", [](T x) { return tanh(x); }},
      {"hard_tanh", [](T x) { return clip(x, -1, 1); }},
      {"silu", [](T x) { return x * sigmoid(x); }},
      {"swish", [](T x) { return x * sigmoid(x); }},
      {"hard_silu", [](T x) { return x * (relu6(x + 3) / 6); }},
      {"hard_swish", [](T x) { return x * (relu6(x + 3) / 6); }},
      {"mish", [](T x) { return x * tanh(softplus(x)); }},
      {"softplus", softplus},
      {"softsign", [](T x) { return x / (abs(x) + 1); }},
      {"exponential", [](T x) { return exp(x); }},
      {"glu", gated_linear},
      {"hard_shrink", [](T x) { return where(abs(x) > 0.5, x, 0); }},
      {"soft_shrink", [](T x) { return where(abs(x) > 0.5, x - sign(x) * 0.5, 0); }},
      {"tanh_shrink", [](T x) { return x - tanh(x); }},
      {"squareplus", [](T x) { return (x + sqrt(square(x) + 4)) / 2; }},
      {"sparse_plus", [](T x) { return where(x >= 1, x, square(relu(x + 1)) / 4); }},
      {"sparse_sigmoid", [](T x) { return clip(x + 1, 0, 2) / 2; }},
      {"softmax", [](T x) { return softmax(x); }},
      {"log_softmax", [](T x) { return log_softmax(x); }},
  };
  return table;
}

ActivationFunction::Function find_activation(const std::string& name) {
  const auto found = activation_table().find(name);
  if (found != activation_table().end()) return found->second;
  std::vector<std::string> known;
  for (const auto& entry : activation_table()) known.push_back(entry.first);
  fail("unknown activation \"{}\"; the known ones are {}", name, join(known));
}

}  // namespace

Tensor leaky_relu(const Tensor& x, double slope) { return where(x >= 0, x, x * slope); }

// The inner `where` keeps the branch that is not taken, and its gradient, finite.
Tensor exponential_linear(const Tensor& x, double alpha) {
  return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)));
}

Tensor approximate_gelu(const Tensor& x) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * 0.5 * (1 + tanh(kSlope * (x + 0.044715 * x * square(x))));
}

Tensor softmax_over(const Tensor& x, const Axes& axes) {
  if (axes.size() == 1) return softmax(x, axes[0]);
  const Tensor weights = exp(x - stop_gradient(max(x, axes, true)));
  return weights / sum(weights, axes, true);
}

Tensor masked_scores(const Tensor& scores, const Tensor& mask) { return where(mask, scores, -1e9); }

Tensor unit_length(const Tensor& x, const Axes& axes, double epsilon) {
  return x * rsqrt(maximum(sum(square(x), axes, true), epsilon * epsilon));
}

ActivationFunction::ActivationFunction(const std::string& name)
    : Described(find_activation(name), describe_activation(name)) {}

ActivationFunction::ActivationFunction(Function function)
    : Described(std::move(function), unsaveable("activation")) {}

ActivationFunction ActivationFunction::from_config(const Config& config) {
  if (config.is_null()) return "linear";
  const std::string name = described_name(config);
  require(!is_own_code(config), "{}", own_code_refusal("activation", config));
  ActivationFunction activation;
  // This one approximates, and the activation of the same name does not.
  if (name == "gelu" && config["module"] == Config("keras.ops")) {
    static_cast<Described&>(activation) = {approximate_gelu, config};
    return activation;
  }
  // Keras also takes a layer. Only those without weights fit here.
  constexpr std::array<std::string_view, 5> kLayers = {"Activation", "ELU", "LeakyReLU", "ReLU",
                                                       "Softmax"};
  if (!config["config"].is_object()) return name;
  require(contains(kLayers, name), "a layer as an activation must be one of {}; got {}",
          join(kLayers), name);
  const Layer layer = Layer::from_config(config);
  static_cast<Described&>(activation) = {[layer](const Tensor& x) { return layer(x).single(); },
                                         layer.to_config()};
  return activation;
}

}  // namespace lockstep
