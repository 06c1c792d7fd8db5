#pragma once

#include <string>
#include <vector>

namespace lockstep {

/// Whether the numbers of a table's first row may be names, such as years, wavelengths or the
/// numbers of the columns. They may if they follow a pattern, or differ in kind from those below.
bool may_be_numeric_header(const std::vector<std::string>& first,
                           const std::vector<std::vector<std::string>>& below);

}  // namespace lockstep
