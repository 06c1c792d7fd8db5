#pragma once

#include "io/joined_file.h"
#include "lockstep/group.h"

// Eight bytes give the length of a JSON header, which places each array in the bytes that follow.
namespace lockstep {

/// In the file's order. The arrays stay in it until they are loaded.
Group<LazyArray> decode_safetensors(const SharedFile& file);
SharedFile encode_safetensors(const Group<LazyArray>& arrays);

}  // namespace lockstep
