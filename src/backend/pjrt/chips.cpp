#include "backend/pjrt/chips.h"

#include <charconv>
#include <cmath>
#include <numeric>
#include <sstream>

#include "core/fail.h"
#include "core/numbers.h"

namespace lockstep::pjrt {
namespace {

constexpr int kMostChips = 16384;

const Chip& find_chip(std::string name) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  if (name == "v5litepod" || name == "v5lite") name = "v5e";
  if (name == "v5") name = "v5p";
  std::vector<std::string_view> names;
  for (const Chip& chip : known_chips()) {
    if (chip.name == name) return chip;
    names.push_back(chip.name);
  }
  fail("expected a chip and a count, as in v5e:4x4 or h100:8; the chips are {}", join(names));
}

/// Empty unless it is positive numbers with an x between them.
std::vector<int> read_bounds(const std::string& letters) {
  std::vector<int> bounds;
  std::istringstream parts(letters + 'x');
  for (std::string part; std::getline(parts, part, 'x');) {
    const char* const end = part.data() + part.size();
    if (std::from_chars(part.data(), end, bounds.emplace_back()).ptr != end || bounds.back() < 1)
      return {};
  }
  return bounds;
}

}  // namespace

// A TPU's memory is the limit that its compiler names in errors, and a GPU's what CUDA reports.
const std::vector<Chip>& known_chips() {
  const auto gpu = [](std::string_view name, double memory_gib, const GpuFacts& facts) {
    return Chip{.name = name, .memory_gib = memory_gib, .gpu = facts};
  };
  static const std::vector<Chip> chips = {
      Chip{.name = "v2", .memory_gib = 7.48, .cores = 2, .axes = 2},
      Chip{.name = "v3", .memory_gib = 15.48, .cores = 2, .axes = 2},
      Chip{.name = "v4", .memory_gib = 30.75, .axes = 3},
      Chip{.name = "v5e", .memory_gib = 15.75, .axes = 2},
      Chip{.name = "v5p", .memory_gib = 95.74, .axes = 3},
      Chip{.name = "v6e", .memory_gib = 31.25, .axes = 2},
      Chip{.name = "tpu7x", .memory_gib = 94.75, .cores = 2, .axes = 3},
      gpu("a100-40gb", 39.39, {"NVIDIA A100-SXM4-40GB", 80, 108, 1.41, 1555, 40}),
      gpu("a100", 79.25, {"NVIDIA A100-SXM4-80GB", 80, 108, 1.41, 2039, 40}),
      gpu("l4", 21.95, {"NVIDIA L4", 89, 58, 2.04, 300, 48}),
      gpu("l40s", 44.39, {"NVIDIA L40S", 89, 142, 2.52, 864, 96}),
      gpu("h100", 79.11, {"NVIDIA H100 80GB HBM3", 90, 132, 1.98, 3352, 50}),
      gpu("h200", 139.8, {"NVIDIA H200", 90, 132, 1.98, 4800, 50}),
      gpu("b200", 178.35, {"NVIDIA B200", 100, 148, 1.965, 7672, 126.5})};
  return chips;
}

int64_t Chip::memory_bytes() const {
  return std::llround(memory_gib * 0x1p30 * (gpu ? kGpuMemoryShare : 1));
}

Topology::Topology(const std::string& given) {
  with_context(text("topology \"{}\"", given), [&] {
    const size_t colon = given.find(':');
    chip = &find_chip(given.substr(0, colon));
    bounds = read_bounds(colon == std::string::npos ? "1" : given.substr(colon + 1));
    const std::array examples = {"8", "4x4", "2x2x4"};
    require(count_of(bounds) == chip->axes, "expected a form like {}:{}", chip->name,
            examples.at(chip->axes - 1));
    require(std::accumulate(bounds.begin(), bounds.end(), 1.0, std::multiplies()) <= kMostChips,
            "expected at most {} chips", kMostChips);
  });
}

std::string Topology::name() const { return text("{}:{}", chip->name, join(bounds, "x")); }

int Topology::chips() const {
  return std::accumulate(bounds.begin(), bounds.end(), 1, std::multiplies());
}

std::string gpu_target_config(const Chip& chip) {
  if (!chip.gpu) fail("{} is no GPU", chip.name);
  const GpuFacts& gpu = *chip.gpu;
  // These follow from the compute capability.
  const bool is_ada = gpu.capability == 89;
  const int shared_kib = gpu.capability >= 90 ? 228 : is_ada ? 100 : 164;
  const std::string limits = text(
      "cuda_compute_capability {{ major: {} minor: {} feature_extension: {} }} "
      "shared_memory_per_core: {} shared_memory_per_block_optin: {} threads_per_core_limit: {} "
      "max_blocks_per_multiprocessor: {} fpus_per_core: {} shared_memory_per_block: 49152 "
      "reserved_shared_memory_per_block: 1024 threads_per_warp: 32 threads_per_block_limit: 1024 "
      "thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64 "
      "block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535 "
      "registers_per_core_limit: 65536 registers_per_block_limit: 65536",
      gpu.capability / 10, gpu.capability % 10,
      gpu.capability >= 90 ? "ACCELERATED_FEATURES" : "NONE", shared_kib << 10,
      (shared_kib - 1) << 10, is_ada ? 1536 : 2048, is_ada ? 24 : 32,
      gpu.capability == 80 ? 64 : 128);
  // The versions are the oldest that the plugin runs with.
  return text(
      "gpu_device_info {{ name: \"{0}\" {1} core_count: {2} clock_rate_ghz: {3} "
      "memory_bandwidth: {4:.0f} l2_cache_size: {5:.0f} device_memory_size: {6:.0f} "
      "driver_version: \"13.0.0\" runtime_version: \"13.0.0\" dnn_version: \"9.12.0\" }} "
      "platform_name: \"CUDA\" device_description_str: \"{0}\"",
      gpu.model, limits, gpu.multiprocessors, gpu.clock_ghz, gpu.bandwidth_gb * 1e9,
      gpu.l2_mib * 0x1p20, chip.memory_gib * 0x1p30);
}

}  // namespace lockstep::pjrt
