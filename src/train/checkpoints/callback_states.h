#pragma once

#include "lockstep/callback.h"
#include "train/checkpoints/contents.h"

namespace lockstep {

/// Gives each callback of a resumed run the state of the one that had its name, and its place
/// among those of that name.
class CallbackStates {
 public:
  explicit CallbackStates(const std::vector<CallbackRef>& callbacks);

  /// Which callbacks there are. It must be restored before their states.
  void keep_list(Checkpoint& checkpoint);
  void keep_states(Checkpoint& checkpoint) const;
  /// Whether the run that saved had other callbacks.
  bool have_changed() const { return have_changed_; }
  /// Warns of each state that no callback has taken back.
  void report_dropped(const Checkpoint::Contents& restored) const;

 private:
  struct Entry {
    /// Its class and a count: where its values are in a checkpoint.
    std::string key;
    /// Its checkpoint name and a count. Older checkpoints have none.
    std::string name;

    bool matches(const Entry& now) const {
      return name.empty() ? key == now.key : name == now.name;
    }
  };

  std::vector<CallbackRef> callbacks_;
  std::vector<Entry> entries_;
  std::vector<Entry> saved_;
  bool have_changed_ = false;
};

}  // namespace lockstep
