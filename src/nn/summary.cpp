#include <array>

#include "core/fail.h"
#include "nn/network.h"

namespace lockstep {
namespace {

std::string with_commas(int64_t number) {
  std::string digits = std::to_string(number);
  for (int at = count_of(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string output_shapes(const Network* network, const Layer& layer) {
  if (network == nullptr) return "?";
  for (const LayerCall* call : network->calls()) {
    if (call->layer != layer) continue;
    std::vector<Shape> shapes;
    for (const Type& type : call->outputs) shapes.push_back(type.shape);
    return join(shapes);
  }
  return "?";
}

}  // namespace

std::string summarize(const Layer& model) {
  std::vector<std::array<std::string, 3>> rows = {{"Layer (type)", "Output shape", "Params"}};
  for (const Layer& layer : model.layers()) {
    rows.push_back(
        {text("{} ({})", layer.name(), layer.class_name()), output_shapes(as_network(model), layer),
         layer.built() || is_input_layer(layer) ? with_commas(layer.count_params()) : "unbuilt"});
  }
  std::array<size_t, 3> widths{};
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  const std::string rule = std::string(widths[0] + widths[1] + widths[2] + 6, '-') + "\n";
  std::string table = text("Model: \"{}\"\n", model.name());
  for (const auto& row : rows) {
    table +=
        text("{:<{}}   {:<{}}   {:>{}}\n", row[0], widths[0], row[1], widths[1], row[2], widths[2]);
    if (&row == &rows.front()) table += rule;
  }
  int64_t trainable = 0;
  for (const Variable& variable : model.trainable_variables())
    trainable += variable.shape().elements();
  return table + rule +
         text("Total params: {}\nTrainable params: {}\nNon-trainable params: {}\n",
              with_commas(model.count_params()), with_commas(trainable),
              with_commas(model.count_params() - trainable));
}

}  // namespace lockstep
