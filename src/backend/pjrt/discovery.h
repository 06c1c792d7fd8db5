#pragma once

#include <filesystem>
#include <string>
#include <vector>

// Finding accelerators and their plugins, with no network and without loading anything.
namespace lockstep::pjrt {

/// The generation of each TPU chip on the PCI bus, such as "v5e".
std::vector<std::string> find_tpu_chips(const std::string& pci_devices = "/sys/bus/pci/devices");
bool has_nvidia_driver();

/// The plugin for "tpu", "cuda" or "xla-cpu", where pip puts it. Throws, with the package to
/// install, if there is none.
std::string find_plugin(const std::string& device);

/// The folder that holds ptxas and libdevice, best beside the CUDA plugin. Empty if there is none.
std::string find_cuda_toolkit(const std::filesystem::path& plugin);

/// Defined only in a build that has no PJRT.
[[noreturn]] void fail_without_pjrt(const std::string& device);

/// Sets what a plugin reads from the environment as it loads, and loads the libraries that it
/// needs.
void prepare_to_load(const std::string& plugin);

}  // namespace lockstep::pjrt
