#include "core/convert.h"
#include "nn/layers/built_in.h"
#include "nn/network.h"

namespace lockstep {
namespace {

struct InputLayerOptions {
  Shape batch_shape{};
  DType dtype = DType::Float32;
  std::string name{};

  void fields(Fields& field) {
    field("batch_shape", batch_shape, Rule::positive());
    std::string dtype_name = to_string(dtype);
    field("dtype", dtype_name);
    dtype = dtype_name == to_string(DType::String) ? DType::String : parse_dtype(dtype_name);
    field.ignore({"name"});
  }
};

class InputLayer : public Configured<InputLayerOptions> {
 public:
  explicit InputLayer(const InputLayerOptions& options) : Configured("InputLayer", options) {
    require(!options.batch_shape.empty(), "an input needs a shape");
    constexpr int kMostAxes = 32;
    require(options.batch_shape.rank() <= kMostAxes, "an input has {} axes; the limit is {}",
            options.batch_shape.rank(), kMostAxes);
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override { return inputs; }
  Type type() const {
    const DType dtype = options_.dtype;
    return {dtype == DType::String ? dtype : compute_dtype_of(dtype), options_.batch_shape};
  }
};

}  // namespace

Symbol Input(const Shape& shape, const InputOptions& options) {
  return symbol_of_input(
      InputLayer({Shape{options.batch_size} + shape, options.dtype, options.name}));
}

Layer load_input_layer(const Config& config) {
  auto options = Fields::read<InputLayerOptions>(config);
  if (config["name"].is_text()) options.name = config["name"].text();
  return InputLayer(options);
}

bool is_input_layer(const Layer& layer) {
  return dynamic_cast<InputLayer*>(&layer.definition()) != nullptr;
}

Symbol symbol_of_input(const Layer& input_layer) {
  const Type type = dynamic_cast<InputLayer&>(input_layer.definition()).type();
  return {std::make_shared<LayerCall>(LayerCall{input_layer, {}, {}, {type}}), 0};
}

}  // namespace lockstep
