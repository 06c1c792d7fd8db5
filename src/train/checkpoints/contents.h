#pragma once

#include <map>

#include "formats/checkpoint_file.h"
#include "lockstep/checkpoint.h"
#include "runtime/compiled_step.h"

namespace lockstep {

struct Checkpoint::Contents {
  CheckpointFile file{};
  /// Where each variable's value is, so that one which is kept twice is stored once.
  std::map<const Variable::State*, int> stored_variables{};

  int add(Array array);
  const Array& array_at(const Config& index) const;
  /// Whether every trainable variable that it stores is free of NaN and inf.
  bool has_finite_weights() const;
};

/// Traces the step as the run that saved did, which finds its variables.
void keep_step(Checkpoint checkpoint, CompiledStep& step);

}  // namespace lockstep
