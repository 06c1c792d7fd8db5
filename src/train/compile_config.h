#pragma once

#include "lockstep/model.h"

// A model's training settings, to and from Keras's arguments to `compile`.
namespace lockstep {

/// A setting that cannot be run gives a warning that starts with `source`, and stays in the model,
/// so that it can still predict and saving it again loses nothing.
void compile_as_described(Model& model, const Config& config, const std::string& source);
/// The options without the metrics that stay only for that.
CompileOptions runnable_part(CompileOptions options);

Config write_compile_config(const Model& model);
/// Names each setting that the file at `path` cannot hold.
void warn_of_cpp_functions(const Model& model, const std::string& path);

}  // namespace lockstep
