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
  /// The variables that the kept steps assign. Nothing, if no step is kept.
  std::optional<std::set<const Variable::State*>> assigned{};
  /// Hears of each variable that is restored from a file of frozen weights.
  std::function<void(const Variable&, const ArrayPlace&)> on_frozen_restored{};

  int add(LazyArray array);
  const LazyArray& array_at(const Config& index) const;
  /// Whether the next steps are likely to change it.
  bool is_trained(const Variable& variable) const;
  /// Copies the other variables, so that training can go on. False if there is no memory for that,
  /// as for sharded ones.
  bool copy_variables(const std::vector<Variable>& frozen);
  /// The name of a trainable one of the others that holds NaN or inf, if there is one.
  std::optional<std::string> non_finite_weight(const std::vector<Variable>& frozen) const;
  /// The values below a prefix that hold something, and that restoring has not asked for.
  std::vector<std::string> left_over(const std::string& prefix) const;
};

}  // namespace lockstep
