#pragma once

#include "core/fail.h"
#include "lockstep/readers.h"

namespace lockstep {

/// The files that match a pattern, or those of a folder if they are one part of a data set.
std::vector<std::string> record_files(const std::string& pattern);
/// How many examples are worth parsing at once.
int parsing_threads(const Labelled<Feature>& features);

/// Names the record in an error of `action`.
template <class Action>
auto naming_record(const std::string& path, int64_t index, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("cannot read {}: record {}: {}", path, index + 1, error.what());
  }
}

}  // namespace lockstep
