#pragma once

#include "backend/device.h"
#include "backend/pjrt/client/plugin.h"

namespace lockstep::pjrt {

/// What both ways to compile take: the program's text, and options that put a replica on each
/// device.
class Compilation {
 public:
  Compilation(const Program& program, const std::vector<int>& device_ids);

  /// Turns off one of XLA's debug options. A plugin refuses a name that it does not know.
  void turn_off(std::string_view option);

  template <class CompileArguments>
  void fill(CompileArguments& arguments) {
    program_.code = code_.data();
    program_.code_size = code_.size();
    arguments.program = &program_;
    arguments.compile_options = options_.data();
    arguments.compile_options_size = options_.size();
  }

 private:
  std::string code_;
  std::string options_;
  Arguments<PJRT_Program> program_;
};

/// Destroys the executable. 0 if the plugin does not tell.
int64_t take_scratch_bytes(const Plugin& plugin, PJRT_Executable* executable);

}  // namespace lockstep::pjrt
