#pragma once

#include "cli/data_files.h"

// --validation-split.
namespace lockstep::cli {

/// Whether the rows to hold out are a random choice, and not the last ones.
bool splits_at_random(const DataFiles& files, DataFormat format, const Dataset& rows);
/// Leaves the rows to train on in `rows`, and returns the others. The choice never changes.
Dataset split_off(Dataset& rows, double share, bool at_random);

}  // namespace lockstep::cli
