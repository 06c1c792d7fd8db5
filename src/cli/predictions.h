#pragma once

#include "cli/arguments.h"

// The file that `predict` writes. Its ending says what it holds.
namespace lockstep::cli {

std::string lower_case_ending(const std::string& path);
/// Whether the path ends in .csv or .tsv.
bool names_a_table(const std::string& path);
/// Throws now if --output cannot hold what the model gives.
void check_prediction_format(const Arguments& arguments, const Model& model);
void write_predictions(const std::string& path, const Model& model, const Arrays& outputs,
                       const PredictionData& rows);

}  // namespace lockstep::cli
