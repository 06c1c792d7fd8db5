#include "cli/run_record.h"

#include <fmt/format.h>
#include <algorithm>

namespace lockstep::cli {
namespace {

bool is_listed(const std::vector<std::string>& list, const std::string& item) {
  return std::ranges::find(list, item) != list.end();
}

}  // namespace

bool RunRecord::has_checkpoints(const std::string& model_dir) {
  std::string pattern;
  for (const char letter : model_dir) {
    const bool is_wildcard = letter == '*' || letter == '?' || letter == '[';
    pattern += is_wildcard ? fmt::format("[{}]", letter) : std::string(1, letter);
  }
  return !match_files(pattern + "/checkpoints/step-*.ckpt").empty();
}

RunRecord::RunRecord(const Arguments& arguments, const std::vector<NamedPath>& files)
    : arguments_(arguments), path_(arguments.model_dir + "/.lockstep.json") {
  const bool has_record = file_exists(path_);
  if (has_record) {
    const std::string json = read_file(path_);
    try {
      const Config record = Config::parse(json);
      for (const Config& name : record["files"].items()) files_.push_back(name.text());
      for (const Config& digest : record["weights"].items()) weights_.push_back(digest.text());
    } catch (const Error& error) {
      throw Error(fmt::format("{} is not the record of a run: {}. Choose another --model-dir",
                              path_, error.what()));
    }
  }
  // The first release kept no record, and neither does the library.
  const bool is_unrecorded_run = !has_record && has_checkpoints(arguments.model_dir);
  for (const NamedPath& file : files) {
    const std::string name = file.path.substr(file.path.rfind('/') + 1);
    const bool is_known = is_listed(files_, name);
    if (file_exists(file.path) &&
        !((is_known || is_unrecorded_run) && looks_like_ours(file.path))) {
      throw UsageError(fmt::format(
          "--model-dir would replace {}, which no run in that folder wrote; move it, or choose "
          "another folder",
          file.path));
    }
    if (!is_known) files_.push_back(name);
  }
  if (!arguments.output.empty() && !is_listed(files_, "model.keras") &&
      is_same_file(arguments.output, arguments.model_dir + "/model.keras"))
    files_.emplace_back("model.keras");
}

void RunRecord::on_train_begin() {
  const std::string digest = digest_of_weights(model());
  if (!has_checkpoints(arguments_.model_dir)) weights_.clear();
  if (weights_.empty()) weights_.push_back(digest);
  if (!is_listed(weights_, digest)) {
    throw Error(
        fmt::format("the run in {0} neither began with the weights of {1} nor produced them, and "
                    "resuming would "
                    "discard them. To train {1}, use another folder",
                    arguments_.model_dir, arguments_.model));
  }
  write();
}

void RunRecord::on_epoch_end(int /*epoch*/, Logs& /*logs*/) {
  if (!arguments_.callbacks.save_best.empty()) note_weights(model());
}

void RunRecord::note_weights(const Model& model) {
  const std::string digest = digest_of_weights(model);
  if (is_listed(weights_, digest)) return;
  weights_.push_back(digest);
  write();
}

void RunRecord::write() const {
  const Config record =
      Config::object({{"files", Config::list({files_.begin(), files_.end()})},
                      {"weights", Config::list({weights_.begin(), weights_.end()})}});
  write_file(path_, record.dump() + "\n");
}

}  // namespace lockstep::cli
