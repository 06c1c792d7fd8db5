#pragma once

#include "backend/pjrt/client/plugin.h"
#include "backend/pjrt/client/xla_options.h"

namespace lockstep::pjrt {

/// What both ways to compile take: the program's text, and options that put a replica on each
/// device.
class Compilation {
 public:
  Compilation(const Program& program, std::vector<int> device_ids, Platform platform);

  void add(const XlaOption& option) { xla_options_.push_back(option); }
  const std::string& code() const { return code_; }
  /// XLA's CompileOptionsProto.
  std::string options() const;

  /// Compiles, and tries again without the options that the plugin refuses.
  template <class Struct>
  void run(const Plugin& plugin, PJRT_Error* (*PJRT_Api::*compile)(Struct*),
           Arguments<Struct>& arguments) {
    attempt(plugin, [&](const PJRT_Program& program, const std::string& serialized_options) {
      arguments.program = &program;
      arguments.compile_options = serialized_options.data();
      arguments.compile_options_size = serialized_options.size();
      plugin.call(compile, arguments);
    });
  }

 private:
  void attempt(const Plugin& plugin,
               const std::function<void(const PJRT_Program&, const std::string&)>& compile);

  std::vector<int> device_ids_;
  std::string code_;
  std::vector<XlaOption> xla_options_;
};

/// Destroys the executable. 0 if the plugin does not tell.
int64_t take_scratch_bytes(const Plugin& plugin, PJRT_Executable* executable);

}  // namespace lockstep::pjrt
