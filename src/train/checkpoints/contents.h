#pragma once

#include <map>
#include <set>

#include "formats/checkpoint_file.h"
#include "lockstep/checkpoint.h"
#include "runtime/compiled_step.h"

namespace lockstep {

struct Checkpoint::Contents {
  struct StoredVariable {
    Variable variable;
    int index = 0;
  };

  CheckpointFile file{};
  /// Where each variable's value is, so that one which is kept twice is stored once.
  std::map<const Variable::State*, StoredVariable> stored_variables{};
  /// The values that restoring has asked for.
  std::set<std::string> asked_for{};

  int add(LazyArray array);
  const LazyArray& array_at(const Config& index) const;
  /// Copies every variable, so that training can go on. False if there is no memory for that.
  bool copy_variables();
  /// The name of a trainable variable that holds NaN or inf, if there is one.
  std::optional<std::string> non_finite_weight() const;
  /// The values below a prefix that hold something, and that restoring has not asked for.
  std::vector<std::string> left_over(const std::string& prefix) const;
};

/// Traces the step as the run that saved did, which finds its variables.
void keep_step(Checkpoint checkpoint, CompiledStep& step);

}  // namespace lockstep
