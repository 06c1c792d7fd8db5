#pragma once

#include <string>
#include <vector>

#include "lockstep/variable.h"

// A path to read is a `.safetensors` file, or the `.safetensors.index.json` of sharded ones.
namespace lockstep {

/// The names of its arrays. It reads no values.
std::vector<std::string> list_safetensors(const std::string& path);
/// All its arrays, under their names and in their own dtypes.
Arrays load_safetensors(const std::string& path);
/// Gives each variable the array of its name, one at a time and converted to its dtype. Other
/// arrays are not read. Changes no variable unless all of them fit.
void load_safetensors(const std::string& path, const Group<Variable>& variables);

// The members need distinct names. The file is replaced whole or not at all.
void save_safetensors(const std::string& path, const Arrays& arrays);
void save_safetensors(const std::string& path, const Group<Variable>& variables);

}  // namespace lockstep
