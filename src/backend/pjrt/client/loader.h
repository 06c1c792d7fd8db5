#pragma once

#include <mutex>

#include "backend/pjrt/client/compilation.h"
#include "backend/pjrt/client/executable.h"
#include "backend/pjrt/compile_cache.h"

namespace lockstep::pjrt {

/// Brings programs onto a client's devices, from the compile cache or from the compiler. Every
/// host must load the same programs in the same order.
class Loader {
 public:
  explicit Loader(std::shared_ptr<const Client> client);

  std::unique_ptr<Executable> load(const Program& program);

 private:
  Owned<PJRT_LoadedExecutable> own(PJRT_LoadedExecutable* loaded) const;
  Owned<PJRT_LoadedExecutable> compile(Compilation& compilation) const;
  /// Null if the cache has nothing that the plugin accepts.
  Owned<PJRT_LoadedExecutable> find(const std::string& key) const;
  void store(const std::string& key, PJRT_LoadedExecutable* loaded) const;
  /// Whether every host has found it. Throws if their programs differ.
  bool is_found_everywhere(bool is_found, uint32_t checksum);

  std::shared_ptr<const Client> client_;
  const Plugin& plugin_;
  std::optional<CompileCache> cache_;
  std::once_flag has_tally_;
  /// Sums a few numbers over the replicas.
  std::unique_ptr<Executable> tally_;
};

}  // namespace lockstep::pjrt
