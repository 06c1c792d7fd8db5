#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lockstep {

/// An SVG document. `counts` has a row for each actual class and a column for each predicted one.
std::string draw_confusion_matrix(const std::vector<std::string>& labels,
                                  const std::vector<std::vector<std::int64_t>>& counts);

}  // namespace lockstep
