#include <charconv>
#include <cmath>

#include "backend/pjrt/client/client.h"
#include "backend/pjrt/client/compilation.h"
#include "backend/pjrt/cudnn_attention.h"
#include "backend/pjrt/discovery.h"
#include "backend/pjrt/topology_device.h"
#include "core/environment.h"

namespace lockstep::pjrt {
namespace {

using TextOptions = std::vector<std::pair<std::string_view, std::string>>;

TextOptions options_of(const Topology& topology) {
  constexpr int kGpusOfAMachine = 8;
  const Chip& chip = *topology.chip;
  // The two cores of these chips work as one.
  if (chip.name == "v4" || chip.name == "v5p") return {{"chip_config_name", "megacore"}};
  if (!chip.gpu) return {};
  const int count = topology.chips();
  const int together = count % kGpusOfAMachine == 0 ? kGpusOfAMachine : count;
  return {{"target_config", gpu_target_config(chip)},
          {"topology", text("{}x1x{}", count / together, together)}};
}

/// A TPU's compiler refuses a program that does not fit, and says what it would take.
std::optional<int64_t> bytes_named_in(const std::string& refusal) {
  constexpr std::string_view kLead = "memory space hbm. Used ";
  const size_t lead = refusal.find(kLead);
  if (lead == std::string::npos) return std::nullopt;
  double amount = 0;
  const char* const unit =
      std::from_chars(&refusal[lead + kLead.size()], refusal.data() + refusal.size(), amount).ptr;
  const size_t power = std::string_view("BKMGT").find(*unit);
  if (power == std::string::npos) return std::nullopt;
  return std::llround(std::ldexp(amount, 10 * static_cast<int>(power)));
}

class PluginCompiler {
 public:
  PluginCompiler(const Plugin& plugin, const Topology& topology)
      : plugin_(plugin), platform_(topology.platform()) {
    with_context(text("topology \"{}\"", topology.name()), [&] { describe(topology); });
  }

  int64_t needed_bytes(const Program& program) const {
    if (platform_ == Platform::Tpu) return compile_for_tpu(program);
    // Some versions of cuDNN can plan a call without a GPU, if they find the driver's library.
    const bool plans = environment_value("LOCKSTEP_CUDNN_ATTENTION") == "plan";
    const XlaOption option =
        plans ? XlaOption{"xla_gpu_cudnn_deviceless_compilation_mode",
                          std::string_view("CUDNN_DEVICELESS_COMPILATION_AUTO"), false}
              : XlaOption{"xla_gpu_mock_custom_calls", true, false};
    return preferring_cudnn(program, !plans, [&](const Program& version) {
      return compile(version, &version == &program ? std::nullopt : std::optional(option));
    });
  }

 private:
  void describe(const Topology& topology) {
    std::string name = topology.name();
    if (topology.chip->name == "v5p") name.erase(2, 1);
    const TextOptions texts = options_of(topology);
    std::vector<PJRT_NamedValue> options;
    for (const auto& [key, value] : texts) {
      PJRT_NamedValue& option = options.emplace_back(named_value(key, PJRT_NamedValue_kString));
      option.string_value = value.data();
      option.value_size = value.size();
    }
    Arguments<PJRT_TopologyDescription_Create_Args> arguments;
    arguments.topology_name = name.data();
    arguments.topology_name_size = name.size();
    arguments.create_options = options.data();
    arguments.num_options = options.size();
    plugin_.call(&PJRT_Api::PJRT_TopologyDescription_Create, arguments);
    topology_ = plugin_.own(arguments.topology, &PJRT_Api::PJRT_TopologyDescription_Destroy,
                            &PJRT_TopologyDescription_Destroy_Args::topology);
    const auto listed = plugin_.ask(&PJRT_Api::PJRT_TopologyDescription_GetDeviceDescriptions,
                                    &PJRT_TopologyDescription_GetDeviceDescriptions_Args::topology,
                                    topology_.get());
    for (PJRT_DeviceDescription* const description :
         std::span(listed.descriptions, listed.num_descriptions))
      device_ids_.push_back(device_id(plugin_, description));
    require(count_of(device_ids_) == topology.replicas(), "the plugin gives it {} devices, not {}",
            device_ids_.size(), topology.replicas());
  }

  int64_t compile_for_tpu(const Program& program) const {
    try {
      return compile(program, std::nullopt);
    } catch (const Error& error) {
      if (const std::optional<int64_t> bytes = bytes_named_in(error.what())) return *bytes;
      throw;
    }
  }

  int64_t compile(const Program& program, const std::optional<XlaOption>& option) const {
    Compilation compilation(program, device_ids_, platform_);
    if (option) compilation.add(*option);
    Arguments<PJRT_Compile_Args> arguments;
    arguments.topology = topology_.get();
    compilation.run(plugin_, &PJRT_Api::PJRT_Compile, arguments);
    const Owned<PJRT_Executable> executable =
        plugin_.own(arguments.executable, &PJRT_Api::PJRT_Executable_Destroy,
                    &PJRT_Executable_Destroy_Args::executable);
    const auto sizes =
        plugin_.ask(&PJRT_Api::PJRT_Executable_GetCompiledMemoryStats,
                    &PJRT_Executable_GetCompiledMemoryStats_Args::executable, executable.get());
    return sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes +
           sizes.temp_size_in_bytes + sizes.generated_code_size_in_bytes;
  }

  const Plugin& plugin_;
  Platform platform_;
  Owned<PJRT_TopologyDescription> topology_;
  std::vector<int> device_ids_;
};

}  // namespace

OfflineCompiler open_offline_compiler(const Topology& topology) {
  // XLA would warn of each batch that is tried and comes near the limit.
  setenv("TF_CPP_MIN_LOG_LEVEL", "2", 0);
  const auto compiler =
      std::make_shared<PluginCompiler>(Plugin::load(find_plugin(topology.device())), topology);
  return [compiler](const Program& program) { return compiler->needed_bytes(program); };
}

}  // namespace lockstep::pjrt
