#pragma once

#include "data/source.h"

namespace lockstep {

/// A stage that reads several datasets.
class Combination : public Dataset::Source {
 public:
  explicit Combination(std::vector<Dataset> parts) : parts_(std::move(parts)) {}

  void describe(Recipe& recipe) const override {
    for (const Dataset& part : parts_) source_of(part).describe(recipe);
  }
  Passes passes() const override {
    Passes least = Passes::OfEqualLength;
    for (const Dataset& part : parts_) least = std::min(least, source_of(part).passes());
    return least;
  }
  bool has_short_batches() const override { return any(&Source::has_short_batches); }
  bool is_per_host() const override { return any(&Source::is_per_host); }

 protected:
  bool has_part_of_size(int64_t size) const {
    return std::any_of(parts_.begin(), parts_.end(),
                       [&](const Dataset& part) { return part.size() == size; });
  }

  std::vector<Dataset> parts_;

 private:
  bool any(bool (Source::*holds)() const) const {
    return std::any_of(parts_.begin(), parts_.end(),
                       [&](const Dataset& part) { return (source_of(part).*holds)(); });
  }
};

}  // namespace lockstep
