#pragma once

#include <map>
#include <optional>

#include "nn/network.h"

namespace lockstep {

/// Follows the padding masks through a network, and finds the calls that get one here and would
/// not in Keras.
class MaskRoutes {
 public:
  explicit MaskRoutes(const Network& network);

  /// A keyword argument that gives a call its mask.
  struct Argument {
    std::string layer;
    /// Among that layer's calls.
    int64_t call;
    std::string keyword;
    Config tensor;
  };
  std::vector<Argument> arguments;
  /// The descriptions of the plain ops that make those tensors.
  std::vector<Config> operations;
  /// The layers that Keras runs otherwise even so.
  std::vector<std::string> unmatched;

 private:
  struct Mask {
    /// Null if no op can make it.
    Config tensor;
    bool reaches_keras;
    /// Attention took it off, so that only a layer with a `mask` argument gets it.
    bool is_removed = false;
  };

  void follow(const LayerCall& call);
  void follow_attention(const LayerCall& call);
  void follow_other_attention(const LayerCall& call);
  void pass(const LayerCall& call, const char* keyword, const Mask& mask);
  std::optional<Mask> mask_after(const LayerCall& call, const std::optional<Mask>& given);
  std::optional<Mask> merged_mask(const LayerCall& call);
  std::optional<Mask> mask_of(const Symbol& symbol) const;
  Config tensor_of(const Symbol& symbol) const;
  Config add_operation(const char* class_name, const std::vector<Config>& operands,
                       const Shape& shape);

  std::map<const LayerCall*, int64_t> call_numbers_;
  std::map<std::pair<const LayerCall*, int>, Mask> masks_;
};

}  // namespace lockstep
