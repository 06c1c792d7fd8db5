#include "nn/network_run.h"

#include "core/numbers.h"
#include "lockstep/ops.h"
#include "nn/layers/built_in.h"
#include "nn/network.h"
#include "nn/remat.h"

namespace lockstep {
namespace {

Tensor merge_as_keras2(const Layer& layer, const Tensors& inputs, const CallOptions& options) {
  const Tensor merged = layer(inputs.map([](const Tensor& x) { return x.with_mask({}); }), options);
  Tensor valid;
  if (is_elementwise_merge(layer)) {
    for (const Tensor& x : inputs) {
      if (!x.mask().defined()) continue;
      const Tensor mask = cast(x.mask(), DType::Bool);
      valid = valid.defined() ? logical_and(valid, mask) : mask;
    }
  } else if (std::any_of(inputs.begin(), inputs.end(),
                         [](const Tensor& x) { return x.mask().defined(); })) {
    std::vector<Tensor> masks;
    for (const Tensor& x : inputs) {
      Tensor mask = x.mask().defined() ? cast(x.mask(), DType::Bool) : full({}, 1, DType::Bool);
      if (mask.rank() < x.rank()) mask = expand_dims(mask, -1);
      masks.push_back(broadcast_to(mask, x.shape()));
    }
    const auto axis = static_cast<int>(layer.definition().config()["axis"].integer());
    valid = all(concatenate(masks, axis), {-1});
  }
  return merged.with_mask(valid);
}

Tensors call_as_keras2(const Layer& layer, const Tensors& inputs, CallOptions options) {
  if (is_elementwise_merge(layer) || is_among(layer, {"Concatenate"}))
    return merge_as_keras2(layer, inputs, options);
  if (!is_attention(layer) && !inputs.empty() && inputs[0].mask().defined() &&
      options.all_named("mask").empty())
    options.tensors.add("mask", inputs[0].mask());
  return layer(inputs, options);
}

}  // namespace

bool is_among(const Layer& layer, std::initializer_list<std::string_view> class_names) {
  // Plain ops and the user's layers may have the same names.
  const bool is_keras_layer =
      as_network(layer) != nullptr || dynamic_cast<const BuiltIn*>(&layer.definition()) != nullptr;
  return is_keras_layer && !state_of(layer.definition()).is_operation &&
         contains(class_names, layer.class_name());
}

bool has_mask_argument(const Layer& layer) {
  return is_recurrent(layer) ||
         is_among(layer, {"BatchNormalization", "Functional", "GlobalAveragePooling1D",
                          "Sequential", "Softmax", "TimeDistributed"});
}

bool is_attention(const Layer& layer) { return is_among(layer, {"MultiHeadAttention"}); }

bool is_single_head_attention(const Layer& layer) {
  return is_among(layer, {"AdditiveAttention", "Attention"});
}

bool is_elementwise_merge(const Layer& layer) {
  return is_among(layer, {"Add", "Average", "Maximum", "Minimum", "Multiply", "Subtract"});
}

bool is_recurrent(const Layer& layer) {
  return is_among(layer, {"Bidirectional", "ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D", "GRU", "LSTM",
                          "RNN", "SimpleRNN"});
}

void NetworkRun::feed(const Symbol& input, const Tensor& value) {
  values_[{call_of(input), output_index_of(input)}] = {value};
}

void NetworkRun::evaluate(const LayerCall& call, bool training, const Tensors& codes) {
  const bool restores = has_mask_argument(call.layer);
  const auto argument = [&](const Symbol& symbol) {
    const auto& [tensor, removed_mask] = value_of(symbol);
    return restores && removed_mask.defined() ? tensor.with_mask(removed_mask) : tensor;
  };
  if (call.options.arguments["training"] == Config(false)) training = false;
  CallOptions options{training || call.options.training, call.options.tensors.map(argument),
                      call.options.arguments};
  for (size_t i = 0; i < codes.size(); ++i) options.tensors.add(codes.names()[i], codes[i]);
  const bool as_keras2 = options.arguments.has(kKeras2Masks);
  const Tensors outputs = as_keras2 ? call_as_keras2(call.layer, call.inputs.map(argument), options)
                                    : call.layer(call.inputs.map(argument), options);
  const bool loses_masks = state_of(call.layer.definition()).loses_masks;
  const bool ends_mask = loses_masks && !is_attention(call.layer);
  for (int i = 0; i < count_of(outputs); ++i)
    values_[{&call, i}] = {ends_mask ? outputs[i].with_mask({}) : outputs[i]};

  const std::vector<Symbol> inputs = call.all_inputs();
  if (!outputs[0].mask().defined())
    values_[{&call, 0}].removed_mask = inherited_mask(call.layer, inputs);
  if (as_keras2 || !is_attention(call.layer)) return;
  for (const Symbol& input : inputs) {
    Value& value = values_.at({call_of(input), output_index_of(input)});
    if (value.tensor.mask().defined())
      value = {value.tensor.with_mask({}), loses_masks ? Tensor() : value.tensor.mask()};
  }
}

void NetworkRun::with_remat(std::span<const LayerCall* const> calls,
                            const std::function<void()>& evaluate_all) {
  std::vector<Tensor*> made;
  const auto run = [&](const std::vector<Tensor>& /*none*/) {
    evaluate_all();
    std::vector<Tensor> results;
    for (auto& [symbol, value] : values_) {
      for (Tensor* tensor : {&value.tensor, &value.removed_mask}) {
        if (tensor->defined() && contains(calls, symbol.first) &&
            !is_input_layer(symbol.first->layer))
          results.push_back(*made.emplace_back(tensor));
      }
    }
    return results;
  };
  const std::vector<Tensor> results = remat_layers(run, {});
  for (size_t i = 0; i < made.size(); ++i) *made[i] = results[i];
}

Tensors NetworkRun::values_of(const Symbols& symbols) const {
  return symbols.map([&](const Symbol& symbol) { return value_of(symbol).tensor; });
}

const NetworkRun::Value& NetworkRun::value_of(const Symbol& symbol) const {
  return values_.at({call_of(symbol), output_index_of(symbol)});
}

Tensor NetworkRun::inherited_mask(const Layer& layer, const std::vector<Symbol>& inputs) const {
  if (layer.definition().passes_mask() || is_attention(layer))
    return value_of(inputs[0]).removed_mask;
  if (!is_elementwise_merge(layer)) return {};
  Tensor merged;
  for (const Symbol& input : inputs) {
    const auto& [tensor, removed_mask] = value_of(input);
    const Tensor mask = removed_mask.defined() ? removed_mask : tensor.mask();
    if (!mask.defined() || (merged.defined() && merged.shape() != mask.shape())) return {};
    merged = merged.defined() ? logical_or(merged, mask) : mask;
  }
  return merged;
}

}  // namespace lockstep
