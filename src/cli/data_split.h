#pragma once

#include "cli/data_files.h"

// --validation-split.
namespace lockstep::cli {

/// Which rows are held out.
enum class Split : std::uint8_t { Last, Random, RandomSinceSorted };

Split choose_split(const DataFiles& files, DataFormat format, const Dataset& rows);
/// Leaves the rows to train on in `rows`, and returns the others. The choice never changes.
Dataset split_off(Dataset& rows, double share, Split split);
/// Whether `split_off` returns each of so many rows.
std::vector<bool> held_out_rows(std::int64_t count, double share, Split split);

}  // namespace lockstep::cli
