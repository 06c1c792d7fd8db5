#include "data/readers/csv/statistics.h"

#include <array>
#include <bit>
#include <cmath>

#include "data/readers/text.h"

namespace lockstep {
namespace {

constexpr uint32_t kSignBit = 0x80000000;

/// Bits that have the order of the numbers.
uint32_t ordered_bits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
}

/// Finds the value of a rank in four passes over the values, each of which settles one of its
/// bytes.
class RadixSelection {
 public:
  explicit RadixSelection(int64_t rank) : rank_(rank) {}

  void count(float value) {
    const uint64_t bits = ordered_bits(value) >> shift_;
    if (bits >> 8U == known_) ++counts_[bits & 0xffU];
  }

  void end_pass() {
    size_t byte = 0;
    for (; byte + 1 < counts_.size() && rank_ >= counts_[byte]; ++byte) rank_ -= counts_[byte];
    known_ = known_ << 8U | byte;
    shift_ -= 8;
    counts_ = {};
  }

  double result() const {
    const auto bits = static_cast<uint32_t>(known_);
    return std::bit_cast<float>((bits & kSignBit) != 0 ? bits & ~kSignBit : ~bits);
  }

 private:
  /// Among the values that start with the known bytes.
  int64_t rank_;
  uint64_t known_ = 0;
  int shift_ = 24;
  std::array<int64_t, 256> counts_{};
};

}  // namespace

void ColumnStatistics::add(double value) {
  if (!std::isnan(value)) {
    sums_[column_] += value;
    ++counts_[column_];
  }
  column_ = (column_ + 1) % sums_.size();
  const auto narrow = static_cast<float>(value);
  if (wants_median_) values_.append(&narrow, sizeof(narrow));
}

std::vector<double> ColumnStatistics::medians(size_t first, size_t count) const {
  // The two in the middle, which are one if the count is odd.
  std::vector<RadixSelection> middles;
  for (size_t i = first; i < first + count; ++i) {
    middles.emplace_back((counts_[i] - 1) / 2);
    middles.emplace_back(counts_[i] / 2);
  }
  const size_t width = sums_.size();
  const size_t all = values_.size() / sizeof(float);
  std::vector<float> piece;
  for (size_t pass = 0; pass < sizeof(float); ++pass) {
    constexpr size_t kPiece = 1 << 16;
    for (size_t start = 0; start < all; start += kPiece) {
      piece.resize(std::min(kPiece, all - start));
      values_.read_at(start * sizeof(float), piece.data(), piece.size() * sizeof(float));
      for (size_t i = 0; i < piece.size(); ++i) {
        const size_t column = (start + i) % width;
        if (column < first || column >= first + count || std::isnan(piece[i])) continue;
        middles[2 * (column - first)].count(piece[i]);
        middles[2 * (column - first) + 1].count(piece[i]);
      }
    }
    for (RadixSelection& middle : middles) middle.end_pass();
  }
  std::vector<double> results;
  for (size_t i = 0; i < middles.size(); i += 2)
    results.push_back((middles[i].result() + middles[i + 1].result()) / 2);
  return results;
}

std::vector<double> ColumnStatistics::finish() const {
  constexpr size_t kColumnsAtOnce = 4096;
  std::vector<double> results;
  for (size_t first = 0; wants_median_ && first < sums_.size(); first += kColumnsAtOnce)
    append(results, medians(first, std::min(kColumnsAtOnce, sums_.size() - first)));
  results.resize(sums_.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!wants_median_) results[i] = sums_[i] / static_cast<double>(counts_[i]);
    if (counts_[i] == 0) results[i] = NAN;
  }
  return results;
}

bool IdEvidence::suggests_id(std::string_view name) {
  const std::array<std::string_view, 14> whole_names = {
      "#",  "id",  "idx",        "index", "key",       "no",     "no.",
      "nr", "row", "row number", "rowid", "rownumber", "serial", "uid"};
  const std::string key = name_key(name);
  return contains(whole_names, key) || key.starts_with("id ") || key.ends_with(" id") ||
         name.ends_with("Id") || name.ends_with("ID");
}

void IdEvidence::add(double value) {
  constexpr size_t kEnough = 2000;
  if (is_refuted_ || seen_.size() == kEnough) return;
  is_refuted_ = value != std::floor(value) || !seen_.insert(value).second;
}

}  // namespace lockstep
