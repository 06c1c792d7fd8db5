#include <iostream>

#include "cli/outputs.h"

namespace lockstep::cli {

std::string trace_path(const Arguments& arguments) {
  if (!arguments.strategy.profile || !arguments.trace.empty()) return arguments.trace;
  return arguments.model_dir.empty() ? "trace.json" : arguments.model_dir + "/trace.json";
}

void check_profile(const Arguments& arguments, const Model& model) {
  const std::string path = trace_path(arguments);
  if (path.empty() || !model.compile_options().strategy.is_chief()) return;
  if (arguments.trace.empty() && file_exists(path) && !looks_like_ours(path))
    throw UsageError("--profile would replace " + path +
                     ", which is no trace of ours; name a file");
  check_writable(path);
}

void report_profile(const Arguments& arguments, const Model& model) {
  const std::string path = trace_path(arguments);
  if (path.empty() || !model.compile_options().strategy.is_chief()) return;
  const Profile profile = model.compile_options().strategy.profile();
  write_file(path, profile.trace);
  (arguments.json ? std::cerr : std::cout)
      << profile.report << "\nWrote a trace to " << path << '\n';
}

}  // namespace lockstep::cli
