#include "data/readers/csv/problems.h"

#include "core/fail.h"

namespace lockstep {

void CsvProblems::Problem::repeat(int64_t line) {
  constexpr int64_t kMostLines = 5;
  if (++repeats <= kMostLines) lines.push_back(line);
}

std::string CsvProblems::Problem::describe() const {
  if (repeats == 0) return message;
  const int64_t others = repeats - std::ssize(lines);
  return text("{}. Likewise in line {}{}", message, join(lines, ", line "),
              others > 0 ? text(" and {} more", others) : "");
}

void CsvProblems::expect_none() const {
  constexpr size_t kMostListed = 50;
  if (problems_.empty()) return;
  if (problems_.size() == 1) throw Error(problems_[0].describe());
  std::string list = text("it has {} problems:", problems_.size());
  for (size_t i = 0; i < std::min(problems_.size(), kMostListed); ++i)
    list += "\n  " + problems_[i].describe();
  throw Error(problems_.size() > kMostListed ? list + "\n  ..." : list);
}

}  // namespace lockstep
