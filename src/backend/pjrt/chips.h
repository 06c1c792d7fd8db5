#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backend/pjrt/platform.h"

// Facts about accelerators, for when they are not there to be asked.
namespace lockstep::pjrt {

/// The share of a GPU's memory that a job takes. CUDA and NCCL need the rest.
inline constexpr double kGpuMemoryShare = 0.9;

/// What XLA's compiler wants to know of a GPU.
struct GpuFacts {
  std::string_view model;
  /// The compute capability: 90 is 9.0.
  int capability = 0;
  int multiprocessors = 0;
  double clock_ghz = 0;
  double bandwidth_gb = 0;
  double l2_mib = 0;
};

struct Chip {
  std::string_view name;
  /// Of each core. On a TPU, without what its runtime keeps.
  double memory_gib = 0;
  /// The replicas that it runs.
  int cores = 1;
  /// The axes of a TPU's topology.
  int axes = 1;
  std::optional<GpuFacts> gpu{};

  /// What a replica may use.
  std::int64_t memory_bytes() const;
};

/// The TPUs and then the GPUs, each in order of age.
const std::vector<Chip>& known_chips();

/// Some chips of one kind.
struct Topology {
  /// Reads "v5e:4x4" or "h100:8". Throws, with the forms that are known, for anything else.
  explicit Topology(const std::string& given);

  /// "tpu" or "cuda".
  std::string device() const { return chip->gpu ? "cuda" : "tpu"; }
  Platform platform() const { return chip->gpu ? Platform::Cuda : Platform::Tpu; }
  std::string name() const;
  int chips() const;
  int replicas() const { return chips() * chip->cores; }

  const Chip* chip = nullptr;
  std::vector<int> bounds;
};

/// XLA's GpuTargetConfigProto, as text.
std::string gpu_target_config(const Chip& chip);

}  // namespace lockstep::pjrt
