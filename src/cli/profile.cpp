#include <iostream>

#include "cli/arguments.h"

namespace lockstep::cli {
namespace {

/// Empty unless this host profiles.
std::string trace_path(const Arguments& arguments, const Model& model) {
  if (!arguments.strategy.profile || !model.compile_options().strategy.is_chief()) return {};
  if (!arguments.trace.empty()) return arguments.trace;
  return arguments.model_dir.empty() ? "trace.json" : arguments.model_dir + "/trace.json";
}

}  // namespace

void check_profile(const Arguments& arguments, const Model& model) {
  if (const std::string path = trace_path(arguments, model); !path.empty()) check_writable(path);
}

void report_profile(const Arguments& arguments, const Model& model) {
  const std::string path = trace_path(arguments, model);
  if (path.empty()) return;
  const Profile profile = model.compile_options().strategy.profile();
  write_file(path, profile.trace);
  (arguments.json ? std::cerr : std::cout)
      << profile.report << "\nWrote a trace to " << path << '\n';
}

}  // namespace lockstep::cli
