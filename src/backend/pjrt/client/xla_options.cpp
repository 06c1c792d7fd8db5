#include "backend/pjrt/client/xla_options.h"

#include <cctype>

#include "backend/pjrt/chips.h"
#include "core/environment.h"

namespace lockstep::pjrt {
namespace {

// These two lists let collectives overlap with compute. They are what MaxText trains with.
std::vector<XlaOption> gpu_collective_options() {
  constexpr int64_t kMebibyte = 1 << 20;
  constexpr std::string_view kOn = "COLLECTIVE_PIPELINING_MODE_ON";
  return {{"xla_gpu_enable_latency_hiding_scheduler", true},
          {"xla_gpu_all_reduce_combine_threshold_bytes", 128 * kMebibyte},
          {"xla_gpu_all_gather_combine_threshold_bytes", 128 * kMebibyte},
          {"xla_gpu_reduce_scatter_combine_threshold_bytes", 64 * kMebibyte},
          {"xla_gpu_pipeline_all_reduce", kOn},
          {"xla_gpu_pipeline_all_gather", kOn},
          {"xla_gpu_pipeline_reduce_scatter", kOn},
          // The same three, before JAX 0.11.1.
          {"xla_gpu_enable_pipelined_all_reduce", true},
          {"xla_gpu_enable_pipelined_all_gather", true},
          {"xla_gpu_enable_pipelined_reduce_scatter", true}};
}

std::vector<XlaOption> tpu_collective_options() {
  std::vector<XlaOption> options;
  // As text, which libtpu parses whatever the flag's type.
  for (const char* name : {"xla_tpu_enable_async_collective_fusion",
                           "xla_tpu_enable_async_collective_fusion_fuse_all_gather",
                           "xla_tpu_enable_async_collective_fusion_multiple_steps",
                           "xla_tpu_overlap_compute_collective_tc", "xla_enable_async_all_gather",
                           "xla_tpu_enable_data_parallel_all_reduce_opt",
                           "xla_tpu_data_parallel_opt_different_sized_ops"})
    options.push_back({name, std::string_view("true")});
  return options;
}

}  // namespace

std::vector<XlaOption> choose_xla_options(const Program& program, int replicas, Platform platform) {
  std::vector<XlaOption> options;
  if (makes_halves(program.graph)) {
    options.push_back({"xla_allow_excess_precision", false, false,
                       "a cast that is widened again may skip its rounding"});
  }
  if (platform == Platform::Cpu) {
    options.push_back({"xla_cpu_enable_fast_min_max", false, false, "a maximum may lose a NaN"});
    // XNNPACK's kernels wait for the plugin's other threads. When those wait in an all-reduce, the
    // plugin stalls and then aborts.
    options.push_back({"xla_cpu_use_xnnpack", false, false});
  }
  if (platform == Platform::Cuda) {
    options.push_back({"xla_gpu_exclude_nondeterministic_ops", true, false,
                       "a resumed run may not end on the same bits"});
    // XLA plans for this percentage of four fifths of the GPU. That leaves 5% of our share spare.
    options.push_back(
        {"xla_gpu_memory_limit_slop_factor", static_cast<int64_t>(95 * kGpuMemoryShare / 0.8)});
  }
  if (replicas > 1 && platform == Platform::Cuda) {
    // XLA would turn it off for our shardings anyway, with a warning.
    options.push_back({"xla_enable_hlo_sharding_v3", false});
    append(options, gpu_collective_options());
  }
  if (replicas > 1 && platform == Platform::Tpu) append(options, tpu_collective_options());
  const std::string flags =
      environment_value("XLA_FLAGS") + " " + environment_value("LIBTPU_INIT_ARGS");
  std::erase_if(options,
                [&](const XlaOption& option) { return mentions_option(flags, option.name); });
  return options;
}

bool mentions_option(std::string_view words, std::string_view name) {
  for (size_t at = words.find(name); at != std::string_view::npos; at = words.find(name, at + 1)) {
    const unsigned char next = at + name.size() < words.size() ? words[at + name.size()] : ' ';
    if (next != '_' && std::isalnum(next) == 0) return true;
  }
  return false;
}

}  // namespace lockstep::pjrt
