#include <map>
#include <set>

#include "core/fail.h"
#include "data/readers/csv/records.h"
#include "io/joined_file.h"
#include "lockstep/callbacks.h"
#include "train/model_state.h"

namespace lockstep {
namespace {

std::string csv_quoted(const std::string& cell, char separator) {
  if (cell.find_first_of(std::string("\"\r\n") + separator) == std::string::npos) return cell;
  std::string quoted = "\"";
  for (const char letter : cell) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

/// An apostrophe keeps a spreadsheet from running a name as a formula.
std::string csv_heading(const std::string& name) {
  return name.find_first_of("=+-@\t\r") == 0 ? "'" + name : name;
}

std::string csv_value(const Array& value, char separator) {
  const std::string numbers = join(value.to_vector<double>());
  return csv_quoted(value.size() == 1 ? numbers : "[" + numbers + "]", separator);
}

std::vector<std::string> csv_headings(const std::string& contents, char separator) {
  CsvRecords records(
      TextFile(stream_of(std::make_shared<BorrowedBytes>(contents)), contents.size(), "UTF-8"),
      separator);
  records.next();
  std::vector<std::string> headings;
  for (int column = 0; column < count_of(records.cells()); ++column)
    headings.emplace_back(records.typed(column));
  return headings;
}

}  // namespace

CSVLogger::CSVLogger(std::string filename, const CSVLoggerOptions& options)
    : filename_(std::move(filename)), options_(options) {
  require(!contains(std::string_view("\"\r\n"), options.separator),
          "CSVLogger: the separator cannot be a quote or a line break");
}

void CSVLogger::on_train_begin() {
  contents_.clear();
  if (!run().is_chief) return;
  check_writable(filename_);
  if (!options_.append || !file_exists(filename_)) return;
  contents_ = with_context("cannot append to " + filename_,
                           [&] { return read_prefix(filename_, SIZE_MAX); });
  if (contents_.empty()) return;
  if (contents_.back() != '\n') contents_ += '\n';
  const std::vector<std::string> headings = with_context("cannot append to " + filename_, [&] {
    require(!contains(contents_, '\0'), "it is not UTF-8 text");
    return csv_headings(contents_, options_.separator);
  });
  for (const std::string& name : run().log_names) {
    require(contains(headings, csv_heading(name)),
            "cannot append to {}: it has no column for \"{}\", only {}", filename_, name,
            join(headings));
  }
}

void CSVLogger::on_epoch_end(int epoch, Logs& logs) {
  if (!run().is_chief) return;
  const char separator = options_.separator;
  if (contents_.empty()) {
    std::set<std::string> names(run().log_names.begin(), run().log_names.end());
    names.insert(logs.names().begin(), logs.names().end());
    names.erase("epoch");
    contents_ = "epoch";
    for (const std::string& name : names)
      contents_ += separator + csv_quoted(csv_heading(name), separator);
    contents_ += '\n';
  }
  std::map<std::string, std::string> cells = {{"epoch", std::to_string(epoch)}};
  for (const std::string& name : logs.names())
    cells.emplace(csv_heading(name), csv_value(logs.array(name), separator));
  std::vector<std::string> row;
  for (const std::string& heading : csv_headings(contents_, separator))
    row.push_back(cells.contains(heading) ? cells[heading] : "NA");
  const std::string line = join(row, {&separator, 1}) + '\n';
  // A run that was killed before its first checkpoint writes the very same rows again.
  if (run().has_checkpoints && epoch == run().initial_epoch) {
    if (const size_t at = contents_.rfind('\n' + line); at != std::string::npos)
      contents_.resize(at + 1);
  }
  contents_ += line;
  state_of(model()).log_writer.write(filename_, contents_);
}

void CSVLogger::on_checkpoint(Checkpoint& checkpoint) {
  checkpoint.keep("contents", contents_);
  if (checkpoint.is_restoring() && run().is_chief && !contents_.empty())
    state_of(model()).log_writer.write(filename_, contents_);
}

}  // namespace lockstep
