#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/numbers.h"
#include "lockstep/error.h"

namespace lockstep {

/// All that is wrong with a file, so that one round of mending is enough. Problems of one kind in
/// one column are told once.
class CsvProblems {
 public:
  enum class Kind : std::uint8_t { Missing, NoNumber, TooLarge, Other };
  /// In place of a column.
  static constexpr int kWholeRow = -1;

  /// `describe` is called only for the first of its kind.
  template <class Describe>
  void add(int64_t line, int column, Kind kind, const Describe& describe) {
    const auto [entry, is_new] = places_.try_emplace({column, kind}, problems_.size());
    is_new ? add(describe()) : problems_[entry->second].repeat(line);
  }
  void add(std::string message) { problems_.push_back(Problem{std::move(message)}); }

  /// Runs a check of the whole file, and adds what it throws.
  template <class Check>
  void run(const Check& check) {
    try {
      check();
    } catch (const Error& error) {
      add(error.what());
    }
  }

  bool empty() const { return problems_.empty(); }
  void expect_none() const;

 private:
  struct Problem {
    std::string message;
    int64_t repeats = 0;
    /// Of the first repeats.
    std::vector<int64_t> lines{};

    void repeat(int64_t line);
    std::string describe() const;
  };

  std::vector<Problem> problems_;
  std::map<std::pair<int, Kind>, size_t> places_;
};

}  // namespace lockstep
