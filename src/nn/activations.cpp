#include <map>
#include <numbers>

#include "lockstep/functions.h"
#include "nn/catalog.h"

namespace lockstep {
namespace {

Tensor relu6(const Tensor& x) { return where(x >= 6, 6, relu(x)); }

// The minimum keeps the branch that is not taken, and its gradient, finite.
Tensor exponential_linear(const Tensor& x, double alpha) {
  return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)));
}

using ActivationTable = std::map<std::string, Tensor (*)(const Tensor&)>;

const ActivationTable& activation_table() {
  using T = const Tensor&;
  static const ActivationTable table = {
      {"linear", [](T x) { return x; }},
      {"relu", relu},
      {"relu6", relu6},
      {"leaky_relu", [](T x) { return where(x >= 0, x, x * 0.2); }},
      {"elu", [](T x) { return exponential_linear(x, 1); }},
      {"celu", [](T x) { return exponential_linear(x, 1); }},
      {"selu", [](T x) { return 1.0507009873554805 * exponential_linear(x, 1.6732632423543772); }},
      {"gelu", [](T x) { return x * 0.5 * (1 + erf(x * (1 / std::numbers::sqrt2))); }},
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

ActivationFunction::ActivationFunction(const std::string& name)
    : Described(find_activation(name), name) {}

ActivationFunction::ActivationFunction(Function function)
    : Described(std::move(function), unsaveable("activation")) {}

ActivationFunction ActivationFunction::from_config(const Config& config) {
  return config.is_null() ? "linear" : described_name(config);
}

}  // namespace lockstep
