#include "core/fail.h"
#include "lockstep/model.h"

namespace lockstep {

std::vector<double> History::operator[](const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& entry : history) names.push_back(entry.first);
  require(history.contains(name), "the history has no \"{}\"; it has: {}", name, join(names));
  std::vector<double> values;
  for (const std::optional<double>& value : history.at(name)) {
    if (value) values.push_back(*value);
  }
  return values;
}

std::string History::to_json() const {
  Config columns = Config::object();
  for (const auto& [name, values] : history) columns.set(name, detail::encode(values));
  return Config::object({{"history", columns},
                         {"epoch_seconds", detail::encode(epoch_seconds)},
                         {"steps", steps}})
             .dump() +
         "\n";
}

}  // namespace lockstep
