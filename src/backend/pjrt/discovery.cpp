#include "backend/pjrt/discovery.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <span>
#include <sstream>

#include "core/environment.h"
#include "core/fail.h"
#include "core/numbers.h"

namespace lockstep::pjrt {
namespace {

/// The paths below `folder` that match `pattern`, the highest version first.
std::vector<std::string> find_below(const std::string& folder, const std::string& pattern) {
  std::string escaped;
  for (const char letter : folder)
    escaped += contains(std::string_view("*?[]\\"), letter) ? std::string{'\\', letter}
                                                            : std::string{letter};
  glob_t found{};
  glob((escaped + "/" + pattern).c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::reverse(paths.begin(), paths.end());
  return paths;
}

std::vector<std::string> folders_in(const char* variable) {
  std::vector<std::string> folders;
  std::istringstream list(environment_value(variable));
  for (std::string folder; std::getline(list, folder, ':');) {
    if (folder.starts_with('/')) folders.push_back(folder);
  }
  return folders;
}

/// The program or the shared library that holds this code.
link_map* own_object() {
  Dl_info ignored;
  void* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_object), &ignored, &object, RTLD_DL_LINKMAP);
  return static_cast<link_map*>(object);
}

std::filesystem::path own_folder() {
  const link_map* const object = own_object();
  const bool is_library = object != nullptr && *object->l_name != '\0';
  std::error_code ignored;
  return std::filesystem::canonical(is_library ? object->l_name : "/proc/self/exe", ignored)
      .parent_path();
}

/// Where the loader looks for our libraries. A build tree lists its plugins' folder there.
std::vector<std::string> loader_folders() {
  link_map* const object = own_object();
  Dl_serinfo sizes{};
  if (object == nullptr || dlinfo(object, RTLD_DI_SERINFOSIZE, &sizes) != 0) return {};
  std::vector<Dl_serinfo> space(sizes.dls_size / sizeof(Dl_serinfo) + 1, sizes);
  if (dlinfo(object, RTLD_DI_SERINFO, space.data()) != 0) return {};
  std::vector<std::string> folders;
  for (const Dl_serpath& path : std::span(&space[0].dls_serpath[0], sizes.dls_cnt)) {
    if (*path.dls_name == '/') folders.emplace_back(path.dls_name);
  }
  return folders;
}

std::vector<std::string> package_folders() {
  std::vector<std::string> folders = folders_in("PYTHONPATH");
  std::vector<std::string> prefixes;
  // The environment into which pip installed the module or the program need not be active.
  const std::filesystem::path own = own_folder();
  if (own.filename() == "lockstep") folders.push_back(own.parent_path());
  if (own.filename() == "bin") prefixes.push_back(own.parent_path());
  append(prefixes, folders_in("VIRTUAL_ENV"));
  append(prefixes, folders_in("CONDA_PREFIX"));
  for (const std::string& home : folders_in("HOME")) prefixes.push_back(home + "/.local");
  for (const std::string& programs : folders_in("PATH")) {
    prefixes.push_back(programs + "/..");
    if (programs.ends_with("/shims")) append(prefixes, find_below(programs, "../versions/*"));
  }
  append(prefixes, std::array{"/usr/local", "/usr"});
  for (const std::string& prefix : prefixes)
    append(folders, find_below(prefix, "lib/python3*/*-packages"));
  append(folders, loader_folders());
  return folders;
}

/// pip puts CUDA in the package "nvidia", beside the plugin's own.
void prepare_cuda(const std::filesystem::path& plugin) {
  const std::string packages = plugin.parent_path().parent_path().parent_path();
  for (const char* library : {"cudart", "nvJitLink", "nvrtc", "cublasLt", "cublas", "cufft",
                              "cusparse", "cusolver", "cupti", "cudnn", "nccl"}) {
    const std::vector<std::string> found =
        find_below(packages, text("nvidia/*/lib/lib{}.so.*", library));
    if (!found.empty()) dlopen(found.back().c_str(), RTLD_NOW | RTLD_GLOBAL);
  }
  const std::string toolkit = find_cuda_toolkit(plugin);
  const std::string flags = environment_value("XLA_FLAGS");
  if (toolkit.empty() || flags.find("xla_gpu_cuda_data_dir") != std::string::npos) return;
  setenv("XLA_FLAGS", text("{} --xla_gpu_cuda_data_dir={}", flags, toolkit).c_str(), 1);
}

}  // namespace

std::vector<std::string> find_tpu_chips(const std::string& pci_devices) {
  static const std::map<std::string, std::string> generations = {
      {"0x0027", "v3"},  {"0x005e", "v4"}, {"0x0062", "v5p"}, {"0x0063", "v5e"},
      {"0x006f", "v6e"}, {"0x0076", "7x"}, {"0x0083", "8i"},  {"0x007c", "8t"}};
  std::vector<std::string> chips;
  for (const std::string& folder : find_below(pci_devices, "*")) {
    std::string vendor;
    std::string model;
    std::ifstream(folder + "/vendor") >> vendor;
    std::ifstream(folder + "/device") >> model;
    // Google's network cards have the same vendor.
    if (vendor == "0x1ae0" && generations.contains(model)) chips.push_back(generations.at(model));
  }
  return chips;
}

bool has_nvidia_driver() {
  std::error_code ignored;
  return std::filesystem::exists("/dev/nvidiactl", ignored) ||
         std::filesystem::exists("/dev/dxg", ignored);
}

std::string find_plugin(const std::string& device) {
#ifndef LOCKSTEP_HAS_PJRT
  fail_without_pjrt(device);
#endif
  struct Package {
    const char* name;
    const char* library;
  };
  static const std::map<std::string, Package> packages = {
      {"tpu", {"libtpu", "libtpu/libtpu.so"}},
      {"cuda", {"'jax-cuda13-plugin[with-cuda]'", "jax_plugins/xla_cuda*/xla_cuda_plugin.so"}},
      {"xla-cpu", {"xla-cpu-pjrt", "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"}}};
  if (device == "tpu" && !environment_value("TPU_LIBRARY_PATH").empty())
    return environment_value("TPU_LIBRARY_PATH");
  const Package& package = packages.at(device);
  for (const std::string& folder : package_folders()) {
    const std::vector<std::string> found = find_below(folder, package.library);
    if (!found.empty()) return found.front();
  }
  fail(
      "the PJRT plugin for {} is not installed; run `pip install {}`, or name its library with the "
      "device pjrt:PATH",
      device, package.name);
}

std::string find_cuda_toolkit(const std::filesystem::path& plugin) {
  std::vector<std::string> folders =
      find_below(plugin.parent_path().parent_path().parent_path(), "nvidia/*");
  for (const std::string& packages : package_folders())
    append(folders, find_below(packages, "nvidia/*"));
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"})
    append(folders, folders_in(variable));
  for (const std::string& programs : folders_in("PATH")) folders.push_back(programs + "/..");
  folders.emplace_back("/usr/local/cuda");
  for (const std::string& folder : folders) {
    if (!find_below(folder, "bin/ptxas").empty() &&
        !find_below(folder, "nvvm/libdevice/libdevice*.bc").empty())
      return folder;
  }
  return "";
}

void prepare_to_load(const std::string& plugin) {
  // Any plugin may be libtpu, which would otherwise ask the cloud's metadata server about the
  // machine.
  if (find_tpu_chips().empty()) {
    setenv("TPU_SKIP_MDS_QUERY", "1", 1);
    setenv("ALLOW_MULTIPLE_LIBTPU_LOAD", "1", 0);
    setenv("TPU_LOG_DIR", "disabled", 0);
  }
  // With it, TPU hosts that launch different programs fail instead of waiting for each other.
  constexpr std::string_view kBarrier = "xla_tpu_use_enhanced_launch_barrier";
  if (const std::string flags = environment_value("LIBTPU_INIT_ARGS");
      flags.find(kBarrier) == std::string::npos)
    setenv("LIBTPU_INIT_ARGS", text("{} --{}=true", flags, kBarrier).c_str(), 1);
  // Or a launch on a GPU would block until its loop ends, and no timeout could fire.
  setenv("PJRT_GPU_ENABLE_ASYNC_DISPATCH", "1", 0);
  setenv("TF_CPP_MIN_LOG_LEVEL", "1", 0);
  if (plugin.ends_with("xla_cuda_plugin.so")) prepare_cuda(plugin);
}

}  // namespace lockstep::pjrt
