#pragma once

#include "backend/device.h"
#include "backend/pjrt/chips.h"

namespace lockstep::pjrt {

/// Compiles a program, and gives all the memory that a replica needs to run it.
using OfflineCompiler = std::function<int64_t(const Program&)>;

/// Loads the plugin for the topology's chips.
OfflineCompiler open_offline_compiler(const Topology& topology);

/// Chips that are not there. It can run nothing. Its executables know their memory: from the
/// plugin's compiler, or without one from our estimate.
class TopologyDevice : public Device {
 public:
  explicit TopologyDevice(Topology topology);

  const Topology& topology() const { return topology_; }
  /// What to install for a compiler. Empty if there is one.
  const std::string& missing_compiler() const { return missing_compiler_; }

  std::string name() const override { return topology_.device() + " " + topology_.name(); }
  ReplicaLayout layout() const override { return {topology_.replicas(), topology_.replicas(), 0}; }
  ExecutionBudget budget() const override { return ExecutionBudget::for_accelerators(); }
  int64_t memory_bytes() const override { return topology_.chip->memory_bytes(); }
  int64_t estimate_scratch_bytes(const Program& program) const override;
  std::shared_ptr<Buffer> upload(Array value) override;
  std::unique_ptr<Executable> compile(const Program& program) override;

 private:
  Topology topology_;
  std::string missing_compiler_;
  OfflineCompiler compiler_;
};

}  // namespace lockstep::pjrt
