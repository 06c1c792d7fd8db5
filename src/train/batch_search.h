#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace lockstep {

/// Finds how many rows a replica can take, from few measurements of a step's memory, since each may
/// be minutes of compiling. Memory is nearly a straight line in the rows, so it follows secants.
struct BatchSearch {
  /// The search ends here.
  static constexpr std::int64_t kMostRows = 1 << 16;

  /// The bytes for so many rows. It may throw an Error, which rules those rows out.
  std::function<std::int64_t(std::int64_t rows)> measure;
  std::int64_t capacity = 0;
  /// What no rows at all would take, at least.
  std::int64_t fixed_bytes = 0;
  /// What is known so far: bytes by rows.
  std::map<std::int64_t, std::int64_t> measured{};
  /// The fewest rows that threw, and why.
  std::int64_t refused_rows = 0;
  std::string refusal{};

  /// Measures up to so many times, starting near `first_rows` if nothing is known. It goes on while
  /// no rows fit and fewer may, and for a few tries while far more may fit.
  void run(int tries, std::int64_t first_rows);
  /// The most rows that were seen to fit, or 0.
  std::int64_t fitting() const;
  /// The fewest above those that were seen not to, or 0.
  std::int64_t failing() const;

 private:
  std::int64_t next_rows() const;
};

}  // namespace lockstep
