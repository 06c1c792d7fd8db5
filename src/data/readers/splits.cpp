#include "data/readers/splits.h"

#include "data/readers/text.h"

namespace lockstep {

std::set<std::string> split_words(const std::string& name) {
  static const std::set<std::string> known = {"dev",  "eval",    "evaluation", "holdout",
                                              "test", "testing", "train",      "training",
                                              "val",  "valid",   "validate",   "validation"};
  std::set<std::string> found;
  std::string word;
  for (const char letter : fold_case(name) + ".") {
    if (letter >= 'a' && letter <= 'z') {
      word += letter;
      continue;
    }
    if (known.contains(word)) found.insert(word);
    word.clear();
  }
  return found;
}

}  // namespace lockstep
