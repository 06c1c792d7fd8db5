#pragma once

#include "lockstep/dataset.h"
#include "lockstep/layers/values.h"

namespace lockstep {

struct NormalizationOptions {
  /// Each position along these axes has a mean and a variance of its own.
  Axes axis = {-1};
  /// Give both, or neither and call `adapt`.
  std::optional<Numbers> mean{};
  std::optional<Numbers> variance{};
  bool invert = false;
  std::string name{};
  void fields(Fields& field);
};
struct Normalization : Layer {
  using Options = NormalizationOptions;
  explicit Normalization(const Options& options = {});

  /// Takes the mean and the variance from the data.
  void adapt(const Array& x) const;
  void adapt(const Dataset& batches) const;
};

struct RescalingOptions {
  Numbers scale = 1.0;
  Numbers offset = 0.0;
  std::string name{};
  void fields(Fields& field);
};
struct Rescaling : Layer {
  using Options = RescalingOptions;
  explicit Rescaling(const Options& options);
};

}  // namespace lockstep
