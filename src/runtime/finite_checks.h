#pragma once

#include <set>
#include <vector>

#include "lockstep/variable.h"

namespace lockstep {

class StepContext;

bool is_all_finite(const Array& array);

/// Keeps a step from writing NaN or inf to the weights that it trains.
class FiniteChecks {
 public:
  /// An optimizer applies this gradient. `clips_values` says that it makes infinities finite.
  void note_update(const Gradient& gradient, bool clips_values);
  /// The step takes these gradients, and may use them in an update of its own.
  void note_gradients(const std::vector<Variable>& weights);
  /// The variables of both.
  std::set<const Variable::State*> trained() const;
  /// Call it last, so that a loss which is not finite is reported as that.
  void add_to(StepContext& context) const;

  bool is_on = true;

 private:
  /// Each value is a number that is finite only if the whole gradient is.
  std::vector<Gradient> witnesses_;
  std::vector<Variable> differentiated_;
};

}  // namespace lockstep
