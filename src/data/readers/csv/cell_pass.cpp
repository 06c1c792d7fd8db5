#include "data/readers/csv/cell_pass.h"

#include <charconv>
#include <cmath>
#include <limits>

#include "core/fail.h"
#include "data/readers/csv/cells.h"

namespace lockstep {

CellPass::CellPass(const CsvOptions& options, const CsvLayout& layout, const CsvColumns& columns,
                   std::vector<double> fills, CsvNumbers& numbers)
    : options_(options), numbers_(numbers), fills_(std::move(fills)) {
  for (const CsvInput& input : columns.inputs) inputs_.insert(inputs_.end(), input.columns, &input);
  if (fills_.empty()) statistics_.emplace(inputs_.size(), options.missing_statistic == "median");
  for (const int column : columns.unasked) {
    if (IdEvidence::suggests_id(layout.names[column])) suspects_.try_emplace(column);
  }
}

double CellPass::read_number(const CsvCell& cell, bool is_feature) {
  using enum CsvProblems::Kind;
  const std::optional<double> value = numbers_.read(cell);
  if (value && std::abs(*value) <= std::numeric_limits<float>::max()) return *value;
  if (value) {
    problems.add(cell.line, cell.column, TooLarge,
                 [&] { return text("{} is too large for float32", cell.describe()); });
  } else if (!is_missing(cell.text)) {
    problems.add(cell.line, cell.column, NoNumber, [&] {
      return text("{} is not a number{}", cell.describe(),
                  is_feature ? ". If the column is no feature, leave it out (--ignore)" : "");
    });
  }
  return NAN;
}

int64_t CellPass::to_integer(const CsvCell& cell, double value) {
  constexpr double kLargestExact = 0x1p53;
  int64_t exact = 0;
  const char* const end = cell.text.data() + cell.text.size();
  const std::from_chars_result read = std::from_chars(cell.text.data(), end, exact);
  if (read.ec == std::errc() && read.ptr == end) return exact;
  if (std::isnan(value)) return 0;
  if (is_missing(cell.text)) value = std::round(value);
  if (value == std::floor(value) && std::abs(value) <= kLargestExact)
    return static_cast<int64_t>(value);
  problems.add(cell.line, cell.column, CsvProblems::Kind::NoNumber, [&] {
    return text("{} is not a whole number of 64 bits, as its input needs", cell.describe());
  });
  return 0;
}

bool CellPass::is_row_held_out() const {
  return store.count() < std::ssize(options_.held_out) && options_.held_out[store.count()];
}

void CellPass::add_feature(size_t index, const CsvCell& cell, std::string_view typed) {
  const CsvInput& input = *inputs_[index];
  if (input.dtype == DType::String) {
    if (statistics_) statistics_->add(NAN);
    return input.is_verbatim ? store.add_text(typed) : store.add_text(composed(cell.text));
  }
  double value = read_number(cell, true);
  if (statistics_) statistics_->add(is_row_held_out() ? NAN : value);
  if (const auto suspect = suspects_.find(cell.column); suspect != suspects_.end())
    suspect->second.add(value);
  if (std::isnan(value) && is_missing(cell.text)) {
    has_gaps_ = true;
    value = statistics_ ? 0 : fills_[index];
    if (std::isnan(value)) {
      problems.add(cell.line, cell.column, CsvProblems::Kind::Missing, [&] {
        if (!options_.missing_statistic.empty())
          return text("{} is a missing value, and its column has no {}{}", cell.describe(),
                      options_.missing_statistic,
                      options_.held_out.empty() ? "" : " in the training rows");
        return text(
            "{} is a missing value. Fill it in or remove the row, or give a number, mean or "
            "median for those that are missing (--missing-value)",
            cell.describe());
      });
    }
  }
  if (input.dtype == DType::Int64) return store.add_number(to_integer(cell, value));
  store.add_number(static_cast<float>(value));
}

void CellPass::add_other(const CsvCell& cell) {
  const double value = read_number(cell, false);
  if (std::isnan(value) && is_missing(cell.text)) {
    problems.add(cell.line, cell.column, CsvProblems::Kind::Missing, [&] {
      return text("{} is a missing value. Fill it in or remove the row", cell.describe());
    });
  }
  store.add_number(static_cast<float>(value));
}

std::vector<double> CellPass::fills() const {
  std::vector<double> fills = statistics_ ? statistics_->finish() : fills_;
  for (size_t i = 0; i < fills.size(); ++i) {
    if (inputs_[i]->dtype == DType::String) fills[i] = NAN;
    if (inputs_[i]->dtype == DType::Int64) fills[i] = std::round(fills[i]);
  }
  return fills;
}

std::vector<int> CellPass::ids() const {
  std::vector<int> columns;
  for (const auto& [column, evidence] : suspects_) {
    if (evidence.is_convincing()) columns.push_back(column);
  }
  return columns;
}

}  // namespace lockstep
