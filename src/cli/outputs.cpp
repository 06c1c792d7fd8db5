#include "cli/outputs.h"

#include <fmt/format.h>
#include <algorithm>

#include <cstdio>
#include <filesystem>

namespace lockstep::cli {
namespace {

namespace fs = std::filesystem;

/// As a write would resolve it.
std::string resolved(std::string path) {
  if (path.starts_with("gs://")) {
    const auto are_slashes = [](char a, char b) { return a == '/' && b == '/'; };
    path.erase(std::unique(path.begin() + 4, path.end(), are_slashes), path.end());
    return path;
  }
  std::error_code error;
  // Twice, since a ".." after a folder that is not there may lead back to a link.
  const fs::path whole =
      fs::weakly_canonical(fs::weakly_canonical(fs::absolute(path, error), error), error);
  return error ? path : whole.string();
}

/// The files of a path or pattern, or those that are read from a folder other than of images.
std::vector<std::string> files_of_data(const std::string& path) {
  if (file_exists(path)) return {path};
  std::vector<std::string> files;
  for (const char* below : {"", "/*.tfrec*", "/[xy].npy", "/[xy]/*.npy", "/sample_weight.npy",
                            "/sample_weight/*.npy"}) {
    for (std::string& file : match_files(path + below)) files.push_back(std::move(file));
  }
  return files;
}

std::vector<NamedPath> inputs_of(const Arguments& arguments) {
  const DataArguments& reading = arguments.reading;
  std::vector<NamedPath> inputs = {{"MODEL", arguments.model},
                                   {"--labels", reading.labels},
                                   {"the model's names", old_names_file(arguments.model)},
                                   {"--sample-weight", reading.sample_weight},
                                   {"--validation-target", reading.validation_target}};
  for (const std::string& target : reading.targets) inputs.push_back({"--target", target});
  if (!file_exists(arguments.model)) {
    for (const char* part : {"/config.json", "/metadata.json", "/model*.weights.*"}) {
      for (const std::string& file : match_files(arguments.model + part))
        inputs.push_back({"a part of MODEL", file});
    }
  }
  for (const NamedPath& data : {NamedPath{"--data", arguments.data},
                                NamedPath{"--validation-data", arguments.validation_data}}) {
    if (data.path.empty()) continue;
    for (const std::string& file : files_of_data(data.path)) inputs.push_back({data.option, file});
    // Options may choose other arrays of a folder.
    for (const auto& names : {reading.features, reading.targets, {reading.sample_weight}}) {
      for (const std::string& name : names)
        inputs.push_back({data.option, data.path + "/" + name + ".npy"});
    }
  }
  return inputs;
}

/// Images may have any name, but an earlier output beside them has the ending of one.
bool may_be_image_in(const std::string& folder, const std::string& file) {
  const auto has_ending = [&](const char* ending) { return file.ends_with(ending); };
  const auto endings = {".npy", ".npz",   ".csv", ".tsv",  ".json",
                        ".svg", ".keras", ".h5",  ".hdf5", ".hd5"};
  if (folder.empty() || std::ranges::any_of(endings, has_ending)) return false;
  const std::string root = resolved(folder);
  return resolved(file).starts_with(root.ends_with('/') ? root : root + "/");
}

/// The files that are there now, and that a write to `output` might replace.
std::vector<std::string> files_at_risk(const NamedPath& output) {
  std::string path = output.path;
  if (output.option == "--save-best" && path.find('{') != std::string::npos) {
    for (size_t start = 0; (start = path.find('{')) != std::string::npos;)
      path.replace(start, std::min(path.find('}', start), path.size()) - start + 1, "*");
    return match_files(path);
  }
  return file_exists(resolved(path)) ? std::vector{path} : std::vector<std::string>();
}

}  // namespace

bool is_same_file(const std::string& a, const std::string& b) {
  const std::string first = resolved(a);
  const std::string second = resolved(b);
  std::error_code error;
  return first == second || fs::equivalent(first, second, error);
}

void expect_separate_outputs(const Arguments& arguments, std::vector<NamedPath> outputs,
                             const std::string& may_replace_model) {
  std::erase_if(outputs, [](const NamedPath& output) { return output.path.empty(); });
  const auto refuse = [](const NamedPath& output, const NamedPath& other) {
    throw UsageError(fmt::format("{} {} would replace {} {}; choose another path", output.option,
                                 output.path, other.option, other.path));
  };
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    for (auto other = outputs.begin(); other != output; ++other) {
      if (is_same_file(output->path, other->path)) refuse(*output, *other);
    }
    for (const std::string& file : files_at_risk(*output)) {
      for (const NamedPath& input : inputs_of(arguments)) {
        const bool is_allowed = input.option == "MODEL" && output->option == may_replace_model;
        if (!is_allowed && !input.path.empty() && is_same_file(file, input.path))
          refuse(*output, input);
      }
      for (const std::string& folder : {arguments.data, arguments.validation_data}) {
        if (may_be_image_in(folder, file)) refuse(*output, {"a file of the data in", folder});
      }
    }
  }
}

bool looks_like_ours(const std::string& path) {
  const std::string start = read_file_start(path, 256);
  const auto holds = [&](const char* part) { return start.find(part) != std::string::npos; };
  // Keras dates its models right after its version, and ends the lines of its logs in CR LF.
  if (path.ends_with(".keras"))
    return holds("metadata.json") && start.substr(0, 128).find("date_saved") == std::string::npos;
  if (path.ends_with(".csv")) return start.starts_with("epoch,") && !holds("\r");
  if (path.ends_with(".svg")) return holds("font-family='sans-serif' font-size='12' fill='#333'");
  return start.starts_with("{\"traceEvents\": [\n");
}

std::string free_name(const std::string& model, const std::string& suffix,
                      const std::string& ending) {
  const std::string name = fs::path(model.substr(0, model.find_last_not_of('/') + 1)).filename();
  const std::string stem = name.starts_with('.') ? "model" : fs::path(name).stem().string();
  for (int number = 1;; ++number) {
    std::string path = stem + suffix + (number == 1 ? "" : fmt::format("-{}", number)) + ending;
    std::error_code error;
    if (!fs::exists(fs::symlink_status(path, error))) return path;
  }
}

std::string save_under_free_name(const Model& model, const Arguments& arguments) {
  while (true) {
    std::string path = free_name(arguments.model, "-trained", ".keras");
    std::FILE* const claim = std::fopen(path.c_str(), "wx");
    if (claim == nullptr && errno == EEXIST) continue;
    if (claim != nullptr) std::fclose(claim);
    try {
      model.save(path);
    } catch (const std::exception&) {
      if (claim != nullptr) std::remove(path.c_str());
      throw;
    }
    return path;
  }
}

}  // namespace lockstep::cli
