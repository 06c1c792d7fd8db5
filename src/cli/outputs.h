#pragma once

#include <string>
#include <vector>

#include "cli/arguments.h"

// Keeps a command from writing over what it must not.
namespace lockstep::cli {

struct NamedPath {
  /// The option that gave it, for messages.
  std::string option;
  std::string path;
};

/// Whether a write to one would replace the other, however they are spelt.
bool is_same_file(const std::string& a, const std::string& b);
/// Throws if an output would replace a file that the command reads, or another output. Those
/// with an empty path don't count. The one named `may_replace_model` may replace MODEL.
void expect_separate_outputs(const Arguments& arguments, std::vector<NamedPath> outputs,
                             const std::string& may_replace_model = {});

/// Whether a file starts as the models, logs, charts or traces of this program do.
bool looks_like_ours(const std::string& path);

/// A name that no file in the working folder has: the model's, `suffix`, a number if need be, and
/// `ending`.
std::string free_name(const std::string& model, const std::string& suffix,
                      const std::string& ending);
/// Saves under a free name, even if other jobs do so at the same time, and returns that name.
std::string save_under_free_name(const Model& model, const Arguments& arguments);

}  // namespace lockstep::cli
