#include "cli/data_split.h"

#include <fmt/format.h>
#include <algorithm>

#include <cmath>
#include <numeric>
#include <set>

namespace lockstep::cli {
namespace {

/// Of a target that is a class number or one-hot.
std::optional<double> class_of(const Arrays& y, std::int64_t classes) {
  if (y.size() != 1 || (y[0].size() != 1 && y[0].size() != classes)) return std::nullopt;
  const std::vector<double> values = y[0].to_vector<double>();
  const auto top = std::max_element(values.begin(), values.end());
  if (values.size() > 1) return static_cast<double>(top - values.begin());
  return *top == std::floor(*top) ? std::optional(*top) : std::nullopt;
}

/// Rows in any other order show that within the first few.
bool come_class_by_class(const Dataset& rows, std::int64_t classes) {
  std::set<double> seen;
  std::optional<double> last;
  for (Dataset::Iterator reader = rows.iterate();
       const std::optional<Element> row = reader.next();) {
    const std::optional<double> label = class_of(row->y, classes);
    if (!label || (label != last && !seen.insert(*label).second)) return false;
    last = label;
  }
  return seen.size() > 1 && 2 * std::ssize(seen) <= rows.size();
}

}  // namespace

Split choose_split(const DataFiles& files, DataFormat format, const Dataset& rows) {
  const std::string& chosen = files.arguments.reading.validation_rows;
  const bool is_stream = rows.size() < 0;
  if (is_stream && chosen == "random")
    throw UsageError("--validation-rows random cannot be used with --shuffle-buffer");
  if (!chosen.empty()) return chosen == "random" ? Split::Random : Split::Last;
  if (format == DataFormat::Images || format == DataFormat::Texts) return Split::Random;
  const std::vector<ModelShapes::Port>& outputs = files.model.outputs;
  const std::int64_t classes = outputs.size() == 1 ? outputs[0].classes.value_or(0) : 0;
  if (is_stream || files.arguments.no_shuffle || classes == 0 ||
      !come_class_by_class(rows, classes))
    return Split::Last;
  return Split::RandomSinceSorted;
}

Dataset split_off(Dataset& rows, double share, Split split) {
  const Dataset all = split != Split::Last
                          ? rows.shuffle(std::max<std::int64_t>(rows.size(), 1),
                                         {.seed = 0, .reshuffle_each_iteration = false})
                          : rows;
  const std::int64_t count = all.size() >= 0 ? all.size() : all.iterate().skip(INT64_MAX);
  const auto kept = static_cast<std::int64_t>(std::floor(static_cast<double>(count) * (1 - share)));
  if (kept == 0 || kept == count) {
    throw Error(fmt::format(
        "a validation_split of {} leaves {} of {} rows for training and {} for validation", share,
        kept, count, count - kept));
  }
  rows = all.take(kept);
  return all.skip(kept);
}

std::vector<bool> held_out_rows(std::int64_t count, double share, Split split) {
  std::vector<std::int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  Dataset rows = Dataset::from_arrays(Array(numbers));
  std::vector<bool> held_out(count);
  for (const Element& row : split_off(rows, share, split))
    held_out[static_cast<size_t>(row.x[0].item())] = true;
  return held_out;
}

}  // namespace lockstep::cli
