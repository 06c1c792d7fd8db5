#pragma once

#include "runtime/compiled_step.h"

namespace lockstep {

/// Lets the hosts of a job tell each other small things. It runs on the device's own collectives,
/// so it needs no MPI on a TPU slice. Every host must make the same calls in the same order.
class HostExchange {
 public:
  using Words = std::vector<int32_t>;

  explicit HostExchange(const Strategy& strategy);

  const ReplicaLayout& layout() const { return layout_; }
  /// What each host gave. All must give the same number of words.
  std::vector<Words> gather(const Words& words);
  int32_t smallest(int32_t value);
  bool any(bool condition) { return smallest(condition ? 0 : 1) == 0; }
  /// Whether every host gave the same.
  bool agree(const Words& words);
  /// What one host gave.
  std::string broadcast(std::string bytes, int from = 0);
  /// The rows of every host, in order. A host may have none, but one at least must have some.
  Element join_rows(const Element* own);

 private:
  ReplicaLayout layout_;
  CompiledStep step_;
  CompiledStep summing_step_;
};

/// The rows of some batches of one structure, in order.
Element concatenate_rows(const std::vector<Element>& parts);

}  // namespace lockstep
