#pragma once

#include "train/checkpoints/contents.h"

namespace lockstep {

/// Variables that no step assigns, such as frozen weights, are written once to a file beside the
/// checkpoints, which then refer to it. One that changes anyway is written again.
class FrozenStore {
 public:
  explicit FrozenStore(std::string folder) : folder_(std::move(folder)) {}

  /// Those of the variables in `contents` that are worth keeping out of it.
  std::vector<Variable> choose(const Checkpoint::Contents& contents);
  /// Writes those of them that no file holds yet, one at a time, and refers `contents` to all.
  void store(const std::vector<Variable>& frozen, int64_t step, Checkpoint::Contents& contents);
  /// The value that the variable has now lies there.
  void note_place(const Variable& variable, const ArrayPlace& place);

  /// Removes the files that none of these checkpoints refers to. It may run on another thread.
  void remove_unused(const CheckpointFile& newest, const std::vector<std::string>& older) const;

 private:
  struct Stored {
    Variable variable;
    int64_t version = 0;
    ArrayPlace place;
    std::optional<uint32_t> checksum{};
  };

  bool holds(const Variable& variable) const { return stored_.contains(&state_of(variable)); }
  void refer_to_copies(CheckpointFile& file, const std::set<int>& variable_indices);

  std::string folder_;
  std::map<const Variable::State*, Stored> stored_;
};

}  // namespace lockstep
