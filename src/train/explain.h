#pragma once

#include "train/model_state.h"

namespace lockstep {

/// `Model::explain`, for the step of a phase that the caller chooses.
std::string explain_phase(Model& model, Phase phase, const ExplainOptions& options);

}  // namespace lockstep
