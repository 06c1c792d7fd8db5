#pragma once

#include <map>

#include "nn/layer_state.h"

// No device takes text, or ids of 64 bits. So the layers that read those from a model's inputs have
// two halves. On the host, one turns each batch into int32 *codes*, which travel beside the inputs.
// In the step, the other makes the layer's output from them.
namespace lockstep {

class Network;

/// The host's half of a layer.
class Encoder {
 public:
  virtual ~Encoder() = default;

  /// What it reads unless its model says otherwise.
  virtual DType input_dtype() const = 0;
  virtual bool takes_text() const { return input_dtype() == DType::String; }
  virtual bool runs_on_host() const { return true; }
  /// A size is kUnknown if the values decide it.
  virtual Shape shape_of_codes(const Shape& input) const { return input; }
  /// `x` holds texts or int64.
  virtual Array encode(const Array& x) const = 0;

 protected:
  /// Inside `call`. Undefined if the host has not read this input.
  Tensor find_codes(const Tensor& x, const CallOptions& options) const;
  Tensor codes_of(const Tensor& x, const CallOptions& options) const;
};

/// Null for other layers.
const Encoder* as_encoder(const Layer& layer);
/// Texts as they are, and numbers as int64, without their fractions.
Array to_tokens(const Array& x);
/// Throws unless the layer takes text where these symbols are such, and only there.
void check_text_inputs(const Layer& layer, const Symbols& inputs);

/// The name of a layer's codes among the tensors of its call. Those of a network go on with the
/// place of each call in its schedule, from the outermost in: "@codes/3/1".
inline constexpr std::string_view kCodes = "@codes";
/// Those among a network's codes that belong to one of its calls, named as that call needs them.
Tensors codes_of_call(const Tensors& codes, size_t place);

/// What the host does to each batch of a model's inputs.
class HostStage {
 public:
  /// A call of a layer that reads an input of the model.
  struct Reading {
    Layer layer;
    size_t input;
    std::string codes_name;
    /// The input, and those of the nested models that it passes through.
    std::vector<Symbol> route;
  };
  using Encode = std::function<Array(const Layer& layer, const Array& tokens)>;

  explicit HostStage(const Layer& model);

  const std::vector<Reading>& readings() const { return readings_; }
  /// Whether each row's codes are the same in any batch.
  bool is_rowwise() const;
  /// What a layer gets of a batch.
  Array tokens_for(const Reading& reading, const Arrays& x) const;

  /// What a step takes for `x`: the inputs in order, with zeros in place of those that only the
  /// host reads, and then the codes.
  Arrays operator()(const Arrays& x) const;
  /// The same with other codes. Undefined ones are left out.
  Arrays operator()(const Arrays& x, const Encode& encode) const;

 private:
  /// By the call of an input of the network at hand.
  using Routes = std::map<const LayerCall*, std::pair<size_t, std::vector<Symbol>>>;

  void walk(const Network& network, const Routes& routes, const std::string& prefix);

  Symbols inputs_;
  std::vector<std::string> names_;
  std::vector<Reading> readings_;
  std::vector<bool> is_read_in_step_;
};

}  // namespace lockstep
