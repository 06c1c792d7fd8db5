#pragma once

#include "lockstep/model.h"

namespace lockstep {

/// A look at all the training data before the first step, which takes nothing from its next pass.
struct Survey {
  const Model& model;
  const Data& data;
  /// The batches to look at, of a dataset that may never end.
  std::optional<std::int64_t> steps{};

  /// Visits at least one batch. Returns how many, unless those were all.
  std::optional<std::int64_t> for_each_batch(
      const std::function<void(const Element&)>& visit) const;
};

/// See Model::adapt.
std::vector<std::string> adapt_layers(const Survey& survey);

}  // namespace lockstep
