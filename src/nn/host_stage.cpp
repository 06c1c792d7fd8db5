#include "nn/host_stage.h"

#include "core/fail.h"
#include "lockstep/ops.h"
#include "nn/network.h"

namespace lockstep {
namespace {

/// As the step does to an input: casts it, and adds or drops a last axis of size 1.
Array as_declared(Array x, const Symbol& input) {
  const Shape& shape = x.shape();
  const Shape& wanted = input.shape();
  if (shape.rank() == wanted.rank() + 1 && shape.back() == 1) {
    x = x.reshape(shape.axes(0, -1));
  } else if (shape.rank() == wanted.rank() - 1 && wanted.back() == 1) {
    x = x.reshape(shape + Shape{1});
  }
  const bool is_cast =
      is_float(input.dtype()) || input.dtype() == DType::String || x.dtype() == DType::String;
  return is_cast ? x.astype(input.dtype()) : x;
}

}  // namespace

Tensor Encoder::find_codes(const Tensor& x, const CallOptions& options) const {
  if (const std::vector<Tensor> given = options.all_named(kCodes); !given.empty()) return given[0];
  const std::optional<int64_t> stand_in = stand_in_for_unknown();
  if (!stand_in) return {};
  Shape shape = shape_of_codes(x.shape());
  std::replace(shape.begin(), shape.end(), kUnknown, *stand_in);
  return zeros(shape, DType::Int32);
}

Tensor Encoder::codes_of(const Tensor& x, const CallOptions& options) const {
  Tensor codes = find_codes(x, options);
  require(codes.defined(),
          "it runs on the host, so it must read an input of its model directly. In a step or a "
          "layer of your own, map the data with its transform() instead");
  return codes;
}

const Encoder* as_encoder(const Layer& layer) {
  return dynamic_cast<const Encoder*>(&layer.definition());
}

Array to_tokens(const Array& x) { return x.dtype() == DType::String ? x : x.astype(DType::Int64); }

void check_text_inputs(const Layer& layer, const Symbols& inputs) {
  const Encoder* const encoder = as_encoder(layer);
  const Network* const network = as_network(layer);
  const std::vector<Symbol> given =
      network != nullptr ? match_by_name(inputs, network->input_names(), "inputs") : inputs.items();
  for (size_t i = 0; i < given.size(); ++i) {
    const DType wanted = network != nullptr   ? network->inputs()[i].dtype()
                         : encoder != nullptr ? encoder->input_dtype()
                                              : DType::Float32;
    if (given[i].dtype() == DType::String) {
      require(wanted == DType::String || (encoder != nullptr && encoder->takes_text()),
              "it takes numbers, but \"{}\" is text. Put a StringLookup, Hashing or "
              "TextVectorization right after that input",
              given[i].layer().name());
    } else {
      require(wanted != DType::String,
              "it takes text, but \"{}\" is {}. Give it an Input of dtype string",
              given[i].layer().name(), given[i].dtype());
    }
  }
}

Tensors codes_of_call(const Tensors& codes, size_t place) {
  Tensors own;
  if (codes.names().empty()) return own;
  const std::string prefix = text("{}/{}/", kCodes, place);
  for (size_t i = 0; i < codes.size(); ++i) {
    const std::string& name = codes.names()[i];
    if ((name + "/").starts_with(prefix))
      own.add(std::string(kCodes) + name.substr(prefix.size() - 1), codes[i]);
  }
  return own;
}

HostStage::HostStage(const Layer& model) {
  const Network* const network = as_network(model);
  if (network == nullptr) return;
  inputs_ = network->inputs();
  names_ = network->input_names();
  is_read_in_step_.resize(inputs_.size());
  Routes routes;
  for (size_t i = 0; i < inputs_.size(); ++i) routes[call_of(inputs_[i])] = {i, {inputs_[i]}};
  walk(*network, routes, std::string(kCodes));
}

void HostStage::walk(const Network& network, const Routes& routes, const std::string& prefix) {
  const auto read_in_step = [&](const std::vector<Symbol>& symbols) {
    for (const Symbol& symbol : symbols) {
      if (const auto route = routes.find(call_of(symbol)); route != routes.end())
        is_read_in_step_[route->second.first] = true;
    }
  };
  read_in_step(network.outputs().items());
  for (size_t place = 0; place < network.schedule().size(); ++place) {
    const LayerCall& call = *network.schedule()[place];
    const Encoder* const encoder = as_encoder(call.layer);
    if (encoder != nullptr && encoder->runs_on_host()) {
      if (const auto route = routes.find(call_of(call.all_inputs()[0])); route != routes.end()) {
        readings_.push_back(Reading{call.layer, route->second.first, text("{}/{}", prefix, place),
                                    route->second.second});
      }
    } else if (const Network* const inner = as_network(call.layer);
               inner != nullptr && !call.inputs.empty()) {
      const std::vector<Symbol> given = match_by_name(call.inputs, inner->input_names(), "inputs");
      Routes onward;
      for (size_t i = 0; i < given.size(); ++i) {
        const auto route = routes.find(call_of(given[i]));
        if (route == routes.end()) continue;
        (onward[call_of(inner->inputs()[i])] = route->second).second.push_back(inner->inputs()[i]);
      }
      read_in_step(call.options.tensors.items());
      if (!onward.empty()) walk(*inner, onward, text("{}/{}", prefix, place));
    } else {
      read_in_step(call.operands());
    }
  }
}

bool HostStage::is_rowwise() const {
  return std::ranges::none_of(readings_, [](const Reading& reading) {
    Shape shape = reading.route.back().shape();
    std::replace(shape.begin(), shape.end(), kUnknown, int64_t{1});
    return contains(as_encoder(reading.layer)->shape_of_codes(shape), kUnknown);
  });
}

Array HostStage::tokens_for(const Reading& reading, const Arrays& x) const {
  Array tokens = match_by_name(x, names_, "inputs")[reading.input];
  return with_context(text("input \"{}\"", names_[reading.input]), [&] {
    for (const Symbol& input : reading.route) tokens = as_declared(tokens, input);
    return to_tokens(tokens);
  });
}

Arrays HostStage::operator()(const Arrays& x) const {
  return (*this)(
      x, [](const Layer& layer, const Array& tokens) { return as_encoder(layer)->encode(tokens); });
}

Arrays HostStage::operator()(const Arrays& x, const Encode& encode) const {
  if (inputs_.empty()) return x;
  const std::vector<Array> ordered = match_by_name(x, names_, "inputs");
  Arrays feeds;
  for (size_t i = 0; i < ordered.size(); ++i) {
    const Array& array = ordered[i];
    const DType wanted = inputs_[i].dtype();
    // Names that were made up differ between runs, and a checkpoint holds these.
    const std::string name = x.names().empty() || x.size() == 1 ? std::to_string(i) : names_[i];
    if (!is_read_in_step_[i] || wanted == DType::String) {
      feeds.add(name, Array::zeros(array.shape(), DType::Int32));
    } else if (array.dtype() == wanted || size_of(array.dtype()) < size_of(wanted)) {
      feeds.add(name, array);
    } else {
      feeds.add(name, with_context(text("input \"{}\"", names_[i]),
                                   [&] { return array.astype(wanted); }));
    }
  }
  for (const Reading& reading : readings_) {
    const Array tokens = tokens_for(reading, x);
    const Array codes = with_context(text("layer \"{}\"", reading.layer.name()),
                                     [&] { return encode(reading.layer, tokens); });
    if (codes.defined()) feeds.add(reading.codes_name, codes);
  }
  return feeds.size() > ordered.size() ? feeds : Arrays(feeds.items());
}

}  // namespace lockstep
