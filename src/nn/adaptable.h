#pragma once

#include <memory>

#include "lockstep/dataset.h"
#include "lockstep/layer.h"

namespace lockstep {

/// One pass over the inputs of a layer. The layer changes only at its end.
class Adaptation {
 public:
  virtual ~Adaptation() = default;
  virtual void add(const Array& batch) = 0;
  /// Returns what the layer has learnt, such as "30 tokens".
  virtual std::string finish() = 0;
};

/// A layer that learns from a look at the data, rather than from gradients.
class Adaptable {
 public:
  virtual ~Adaptable() = default;
  virtual bool is_adapted() const = 0;
  /// Whether it computes something useful before that, which other weights may have come to rely
  /// on.
  virtual bool starts_as_identity() const { return false; }
  virtual std::unique_ptr<Adaptation> start_adapting() = 0;

  /// Set once the user has been told that it stays unadapted.
  bool is_left_alone = false;
};

/// Null for other layers.
Adaptable* as_adaptable(const Layer& layer);

void adapt_layer(const Layer& layer, const Dataset& batches);
void adapt_layer(const Layer& layer, const Array& x);

}  // namespace lockstep
