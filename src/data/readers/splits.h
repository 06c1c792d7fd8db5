#pragma once

#include <set>
#include <string>

namespace lockstep {

/// The words in a file's name that tell a part of a data set, such as "train" and "test".
std::set<std::string> split_words(const std::string& name);

}  // namespace lockstep
