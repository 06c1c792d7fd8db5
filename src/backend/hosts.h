#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/numbers.h"

namespace lockstep {

/// The processes of one job. Every wait for the others has a deadline, past which it throws.
class Hosts {
 public:
  virtual ~Hosts() = default;

  virtual int index() const = 0;
  virtual int count() const = 0;
  virtual int count_on_machine() const = 0;

  /// Replaces float32 or int32 values by their sums over all processes.
  virtual void all_reduce(void* values, int64_t count, DType dtype, double timeout_seconds) = 0;
  /// `parts` has `bytes` for each process. Each has filled its own, and gets the others'.
  virtual void all_gather(void* parts, int64_t bytes, double timeout_seconds) = 0;
  /// Sends `bytes` to each process in turn from `sent`, and receives as many from each.
  virtual void all_to_all(const void* sent, void* received, int64_t bytes,
                          double timeout_seconds) = 0;

  // A key-value store, through which a PJRT plugin's processes find each other. Any thread may
  // call.
  virtual void put(const std::string& key, const std::string& value) = 0;
  virtual std::optional<std::string> get(const std::string& key, double timeout_seconds) = 0;
};

/// Null, without starting MPI, unless `mpirun` or `srun` started several processes.
std::shared_ptr<Hosts> join_hosts(double timeout_seconds);

}  // namespace lockstep
