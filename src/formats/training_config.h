#pragma once

#include "lockstep/config.h"

// Where a model's description holds its arguments to `compile`. Keras gets only what it can load,
// so the whole goes among the extras if a part is a C++ function or the optimizer is missing.
namespace lockstep {

/// `settings` is null for a model that is not compiled.
Config with_training_config(Config description, const Config& settings);
/// Null if there is none.
Config training_config_of(const Config& description);

}  // namespace lockstep
