#include "train/batch_search.h"

#include <cmath>

#include "core/numbers.h"
#include "lockstep/error.h"

namespace lockstep {

int64_t BatchSearch::fitting() const {
  int64_t most = 0;
  for (const auto& [rows, bytes] : measured) most = bytes <= capacity ? rows : most;
  return most;
}

int64_t BatchSearch::failing() const {
  const auto above = measured.upper_bound(fitting());
  return above == measured.end() || (refused_rows > 0 && refused_rows < above->first)
             ? refused_rows
             : above->first;
}

// Where the line through the two measurements nearest to the capacity reaches it.
int64_t BatchSearch::next_rows() const {
  std::vector<std::pair<int64_t, int64_t>> points(measured.begin(), measured.end());
  std::ranges::sort(points, {},
                    [&](const auto& point) { return std::abs(point.second - capacity); });
  // Gradients take memory whatever the rows, so a line from `fixed_bytes` is too steep.
  const bool is_too_steep = points.size() == 1;
  points.emplace_back(0, fixed_bytes);
  const auto& [rows, bytes] = points[0];
  const double slope =
      static_cast<double>(bytes - points[1].second) / static_cast<double>(rows - points[1].first);
  const double reach = static_cast<double>(rows) + static_cast<double>(capacity - bytes) / slope;
  const int64_t low = fitting();
  const int64_t high = failing();
  int64_t next =
      slope > 0 ? static_cast<int64_t>(std::clamp<double>(reach, 0, kMostRows)) : kMostRows;
  if (is_too_steep && high == 0) next = std::max(next, low + low / 16 + 1);
  if (high > 0 && next >= high)
    next = std::llround(std::sqrt(static_cast<double>(std::max<int64_t>(low, 1) * (high - 1))));
  return std::max<int64_t>(next, 1);
}

void BatchSearch::run(int tries, int64_t first_rows) {
  constexpr int kSpareTries = 3;
  for (;; --tries) {
    const int64_t low = fitting();
    const int64_t high = failing();
    int64_t rows = measured.empty() ? (high > 0 ? 1 : first_rows) : next_rows();
    if (low == 0 && tries <= 0) rows = std::max<int64_t>(rows / 2, 1);
    // Where the line bends, the last try may just miss, and leave only far fewer rows that fit.
    const bool tries_again = low > 0 && tries <= 0 && tries > -kSpareTries && rows > low + low / 4;
    if (tries_again) rows -= rows / 32;
    // A gain of 3% is not worth a try.
    const bool is_settled = rows <= low + low / 32 || rows == high;
    if (is_settled || low >= kMostRows || (low > 0 && tries <= 0 && !tries_again)) return;
    try {
      const int64_t bytes = measure(rows);
      measured[rows] = bytes;
    } catch (const Error& error) {
      refused_rows = rows;
      refusal = error.what();
    }
  }
}

}  // namespace lockstep
