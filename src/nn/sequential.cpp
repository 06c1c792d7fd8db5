#include "nn/catalog.h"
#include "nn/host_stage.h"
#include "nn/network.h"

namespace lockstep {
namespace {

class SequentialNetwork : public Network {
 public:
  using Network::Network;

  std::string class_name() const override { return "Sequential"; }

  Config config() const override {
    Config layers = Config::list();
    if (input_) layers.push_back(input_->layer().to_config());
    for (const Layer& layer : layers_) layers.push_back(layer.to_config());
    return Config::object({{"layers", layers}});
  }

  void add(const std::vector<Layer>& layers) {
    std::vector<Layer> longer = layers_;
    std::optional<Symbol> last = last_;
    for (const Layer& layer : layers) {
      if (is_input_layer(layer)) {
        require(!input_ && longer.empty(),
                "an Input can only be the first part of a sequential model");
        input_ = last = symbol_of_input(layer);
        continue;
      }
      longer.push_back(layer);
      if (last) last = apply(layer, *last);
    }
    adopt(longer);
    if (input_ && last && !longer.empty()) connect(*input_, *last);
    layers_ = longer;
    last_ = last;
  }

  void build(const std::vector<Shape>& shapes) override {
    require(!layers_.empty(), "the model has no layers");
    require(shapes.size() == 1 && !shapes[0].empty(),
            "a sequential model takes one input, with a batch axis");
    const Symbol input =
        Input(shapes[0].axes(1, shapes[0].rank()), {.dtype = dtype_taken_by(layers_.front())});
    Symbol last = input;
    for (const Layer& layer : layers_) last = apply(layer, last);
    connect(input, last);
    input_ = input;
    last_ = last;
  }

 private:
  static DType dtype_taken_by(const Layer& layer) {
    if (const Encoder* const encoder = as_encoder(layer)) return encoder->input_dtype();
    const Network* const inner = as_network(layer);
    const bool passes_text =
        inner != nullptr &&
        (inner->inputs().empty()
             ? !layer.layers().empty() && dtype_taken_by(layer.layers()[0]) == DType::String
             : inner->inputs()[0].dtype() == DType::String);
    if (passes_text) return DType::String;
    return layer.class_name() == "Embedding" ? DType::Int32 : DType::Float32;
  }

  static Symbol apply(const Layer& layer, const Symbol& input) {
    const Symbols outputs = layer(input);
    require(outputs.size() == 1,
            "layer \"{}\" has {} outputs, but a sequential model needs one; use a functional model",
            layer.name(), outputs.size());
    return outputs;
  }

  std::vector<Layer> layers_;
  std::optional<Symbol> input_;
  std::optional<Symbol> last_;
};

}  // namespace

Layer make_sequential(const std::vector<Layer>& layers, const std::string& name) {
  const auto network = std::make_shared<SequentialNetwork>(name);
  network->add(layers);
  return Layer(network);
}

void add_to_sequential(const Layer& sequential, const Layer& layer) {
  dynamic_cast<SequentialNetwork&>(sequential.definition()).add({layer});
}

Layer load_sequential(const Config& config) {
  Layer network = make_sequential(load_layers(config["layers"]), "");
  if (config["build_input_shape"].is_list())
    network.build({detail::decode<Shape>(config["build_input_shape"])});
  return network;
}

std::vector<Layer> load_layers(const Config& descriptions) {
  std::vector<Layer> layers;
  std::vector<std::string> problems;
  int number = 0;
  for (const Config& description : descriptions.items()) {
    if (description["class_name"] != Config("InputLayer")) ++number;
    try {
      layers.push_back(load_layer(description, text("layer number {}", number)));
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  }
  require(problems.empty(), "{} of its layers cannot be run:\n  {}", problems.size(),
          join(problems, "\n  "));
  return layers;
}

}  // namespace lockstep
