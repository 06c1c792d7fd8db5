#pragma once

#include "support/testing.h"

namespace lockstep {

/// A seeded chain of ops on a batch, a weight and a random stream. Each object has its own state.
///
/// An exact one computes on small whole numbers, in every dtype, so devices must agree to the bit.
/// A smooth one computes on floats, and has gradients.
class RandomProgram {
 public:
  enum class Kind : std::uint8_t { Exact, Smooth };

  RandomProgram(Kind kind, int seed);

  /// So many programs in a row use every step, and together every dtype.
  static int seeds_for_all_steps();

  Tensors outputs(const Tensors& inputs) const;
  /// The outputs of one step, and for a smooth program its gradients.
  std::vector<Array> run(const Strategy& strategy) const;
  /// The steps that it takes.
  std::string describe() const;

  Arrays inputs;

 private:
  Kind kind_;
  int seed_;
  Variable weight_;
  RandomStream random_;
};

}  // namespace lockstep
