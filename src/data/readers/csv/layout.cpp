#include "data/readers/csv/layout.h"

#include <set>

#include "core/fail.h"
#include "data/readers/csv/cells.h"
#include "data/readers/csv/numeric_header.h"
#include "data/readers/csv/records.h"

namespace lockstep {
namespace {

struct SampleRow {
  int64_t line;
  std::vector<std::string> cells;
  int numbers = 0;
  int words = 0;
  /// The cells that name a column of the options.
  int known = 0;

  int width() const { return count_of(cells); }
};

/// The first rows, as one separator would cut them.
struct Sample {
  char separator = ',';
  std::vector<SampleRow> rows{};
  /// What most rows have.
  int width = 0;
  std::exception_ptr error{};

  /// How much it looks like a table: first by the names, then by the share of numbers.
  std::tuple<bool, int, double> score() const {
    int known = 0;
    double numbers = 0;
    double cells = 1;
    for (const SampleRow& row : rows) {
      known = std::max(known, row.width() >= width ? row.known : 0);
      numbers += row.numbers;
      cells += row.width();
    }
    return {width > 1, known, numbers / cells};
  }
};

std::set<std::string> known_names(const CsvOptions& options) {
  std::set<std::string> keys;
  for (const auto* names : {&options.targets, &options.features, &options.ignored, &options.kept}) {
    for (const std::string& name : *names) {
      if (!is_number(name)) keys.insert(name_key(name));
    }
  }
  for (const CsvInput& input : options.inputs) {
    if (input.columns == 1 && !input.name.empty()) keys.insert(name_key(input.name));
  }
  return keys;
}

Sample take_sample(const std::string& path, char separator, const CsvOptions& options) {
  constexpr size_t kRows = 200;
  constexpr size_t kBytes = 1 << 18;
  const std::set<std::string> known = known_names(options);
  Sample sample{separator};
  std::map<int, int> widths;
  CsvRecords records(path, options.encoding, separator);
  try {
    for (size_t bytes = 0; sample.rows.size() < kRows &&
                           (bytes < kBytes || sample.rows.size() < 3) && records.next();) {
      if (records.width() == 0 || records.line() < options.header_line.value_or(0)) continue;
      SampleRow& row = sample.rows.emplace_back(SampleRow{records.line(), {}});
      for (int i = 0; i < records.width(); ++i) {
        const std::string& cell = row.cells.emplace_back(records.cells()[i]);
        bytes += cell.size() + 8;
        if (is_number(cell)) {
          ++row.numbers;
        } else if (!is_missing(cell)) {
          ++row.words;
          row.known += known.contains(name_key(cell)) ? 1 : 0;
        }
      }
      // Rows with numbers outvote a title of many lines.
      widths[row.width()] += row.numbers > 0 ? 4 : 1;
      if (widths[row.width()] >= widths[sample.width]) sample.width = row.width();
    }
  } catch (const Error&) {
    sample.error = std::current_exception();
  }
  return sample;
}

/// The character of a first line such as "sep=;".
std::optional<char> declared_separator(const std::string& path, const std::string& encoding) {
  TextFile file(path, encoding);
  std::string_view start = file.read_piece();
  if (start.starts_with("\ufeff")) start.remove_prefix(3);
  if (start.starts_with('"')) start.remove_prefix(1);
  if (start.size() < 6 || fold_case(start.substr(0, 4)) != "sep=") return std::nullopt;
  return start[4];
}

Sample best_sample(const std::string& path, std::optional<char> given, const CsvOptions& options) {
  if (given) {
    require(*given != '"' && *given != '\n' && *given != '\r' && *given != 0,
            "a quote or a line break cannot separate cells");
    return take_sample(path, *given, options);
  }
  // On a tie the comma loses, as it is the one that also stands in numbers.
  Sample best = take_sample(path, ',', options);
  // The texts of a single column may hold any other separator.
  if (best.width == 1 && best.rows[0].known > 0 && !options.inputs.empty() &&
      options.inputs[0].dtype == DType::String)
    return best;
  for (const char separator : {'|', ';', '\t'}) {
    Sample other = take_sample(path, separator, options);
    if (other.width > 1 && other.score() >= best.score()) best = std::move(other);
  }
  // Decimal commas in a single column cut its rows, but not its header.
  if (best.separator == ',' && best.width == 2 && best.rows[0].width() == 1 &&
      best.rows[0].known > 0)
    return take_sample(path, ';', options);
  return best;
}

const SampleRow* header_by_names(const Sample& sample) {
  const SampleRow* best = nullptr;
  const auto rank = [&](const SampleRow& row) {
    return std::pair(row.known, row.width() >= sample.width);
  };
  for (const SampleRow& row : sample.rows) {
    if (row.known > 0 && (best == nullptr || rank(row) > rank(*best))) best = &row;
  }
  return best;
}

/// Whether these cells hold all the names of the options, some of which cannot be columns' places.
bool is_named_by_number(const SampleRow& row, const CsvOptions& options) {
  std::vector<std::string> names = options.targets;
  append(names, options.features);
  const auto is_there = [&](const std::string& name) { return contains(row.cells, name); };
  const auto is_place = [&](const std::string& name) {
    const std::optional<double> number = parse_number(name, '.');
    return number >= 1 && number <= row.width() && !contains(name, '.');
  };
  return std::all_of(names.begin(), names.end(), is_there) &&
         !std::all_of(names.begin(), names.end(), is_place);
}

/// The row of words above the first with numbers, or none if that one starts the table.
const SampleRow* header_by_content(const Sample& sample, const CsvOptions& options,
                                   int64_t& last_heading_line) {
  const std::vector<SampleRow>& rows = sample.rows;
  const auto data = std::find_if(rows.begin(), rows.end(), [&](const SampleRow& row) {
    return row.numbers > 0 && (row.width() >= sample.width || row.words == 0);
  });
  if (data == rows.end()) return &rows[0];
  // Rows of nothing but missing values are data too.
  auto first = data;
  while (first != rows.begin() && first[-1].words == 0) --first;
  if (first != rows.begin() && first[-1].width() >= std::min(2, sample.width)) return &first[-1];
  if (is_named_by_number(*data, options)) return &*data;
  std::vector<std::vector<std::string>> below;
  for (auto row = data + 1; row != rows.end(); ++row) below.push_back(row->cells);
  const bool is_like_the_next = below.empty() || data[1].words == data->words;
  require(is_like_the_next && !may_be_numeric_header(data->cells, below),
          "line {}, column 1: this row may be the header or data. Give the header's line, or 0 if "
          "there is none (--header-line)",
          data->line);
  if (first != rows.begin()) last_heading_line = first[-1].line;
  return nullptr;
}

}  // namespace

CsvLayout find_layout(const std::string& path, const CsvOptions& options) {
  const std::optional<char> declared = declared_separator(path, options.encoding);
  Sample sample = best_sample(path, options.separator ? options.separator : declared, options);
  if (declared && !sample.rows.empty() && sample.rows[0].line == 1)
    sample.rows.erase(sample.rows.begin());
  if (sample.error) std::rethrow_exception(sample.error);
  require(!sample.rows.empty(), "the data is empty: the file has no rows");

  CsvLayout layout{.separator = sample.separator, .last_heading_line = declared ? 1 : 0, .names{}};
  const SampleRow* header = nullptr;
  if (!options.header_line) {
    header = header_by_names(sample);
    if (header == nullptr) header = header_by_content(sample, options, layout.last_heading_line);
  } else if (options.header_line != 0) {
    header = sample.rows.data();
    require(header->line == options.header_line, "line {} is blank, so it cannot be the header",
            options.header_line.value_or(0));
  }
  if (header == nullptr) {
    for (int i = 1; i <= sample.width; ++i) layout.names.push_back(std::to_string(i));
    return layout;
  }
  // Rows of numbers above the header would be lost without a word.
  for (const SampleRow* row = sample.rows.data(); row != header; ++row) {
    require(row->width() < header->width() || row->numbers < 2 || row->words > 1,
            "line {}, column 1: this looks like data, but the header is on line {}. To leave it "
            "out, give the header's line (--header-line)",
            row->line, header->line);
  }
  return {sample.separator, header->line, true, header->cells};
}

}  // namespace lockstep
