#pragma once

#include "lockstep/logs.h"

namespace lockstep {

class Model;

/// Whether a higher value of this log is the better one. Throws if nothing tells.
bool should_maximize(const Model& model, const std::string& log);

struct LoggedScalar {
  /// Without "val_".
  std::string name;
  bool is_validation = false;
  double value = 0;
};

/// The logs of one number each.
inline std::vector<LoggedScalar> scalars_of(const Logs& logs) {
  constexpr std::string_view kPrefix = "val_";
  std::vector<LoggedScalar> scalars;
  for (const std::string& name : logs.names()) {
    const Array value = logs.array(name);
    const bool is_validation = name.starts_with(kPrefix);
    if (value.size() == 1)
      scalars.push_back(
          {name.substr(is_validation ? kPrefix.size() : 0), is_validation, value.item()});
  }
  return scalars;
}

}  // namespace lockstep
