#pragma once

#include "runtime/state.h"

// A model that is to be sharded must not pile up in one process while it is built or loaded. So
// until a step needs them, its values wait in a temporary file.
namespace lockstep {

/// From now on, and while the strategy lives, values wait for it if it may shard them.
void expect_sharding(const std::shared_ptr<Strategy::State>& strategy);
bool should_wait_on_disk(const Type& type);
/// Returns what reads the value again.
std::function<Array()> set_aside(const Array& value);

}  // namespace lockstep
