#pragma once

#include <map>
#include <span>

#include "nn/layer_state.h"

namespace lockstep {

/// A key of a call's `arguments`: masks go through it as they did in Keras 2. There, attention
/// left them on its inputs, a recurrent layer saw one also when given its first state, and a merge
/// ignored them and was valid where all of its masked inputs were.
inline constexpr const char* kKeras2Masks = "keras2_masks";

/// Whether it is a built-in layer of one of these classes.
bool is_among(const Layer& layer, std::initializer_list<std::string_view> class_names);
bool has_mask_argument(const Layer& layer);
bool is_attention(const Layer& layer);
bool is_single_head_attention(const Layer& layer);
bool is_elementwise_merge(const Layer& layer);
bool is_recurrent(const Layer& layer);

/// The values of a network's symbols during one call.
///
/// In Keras 3, attention takes the masks off its inputs, so the layers, losses and metrics that
/// come later see none. Only layers with a `mask` argument still get them, since theirs were wired
/// up when the model was built. Its numbers depend on this, so it holds here too. See also
/// `loses_masks`.
class NetworkRun {
 public:
  void feed(const Symbol& input, const Tensor& value);
  /// `codes` are what the host has made for this call.
  void evaluate(const LayerCall& call, bool training, const Tensors& codes);
  /// `evaluate_all` evaluates `calls`, of which the gradient then keeps only the inputs.
  void with_remat(std::span<const LayerCall* const> calls,
                  const std::function<void()>& evaluate_all);
  Tensors values_of(const Symbols& symbols) const;

 private:
  struct Value {
    Tensor tensor;
    /// The mask that it would have but for attention.
    Tensor removed_mask{};
  };

  const Value& value_of(const Symbol& symbol) const;
  /// The removed mask that the first output of a call would have, if any.
  Tensor inherited_mask(const Layer& layer, const std::vector<Symbol>& inputs) const;

  std::map<std::pair<const LayerCall*, int>, Value> values_;
};

}  // namespace lockstep
