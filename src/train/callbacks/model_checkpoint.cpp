#include <fmt/format.h>

#include <iostream>

#include "core/fail.h"
#include "core/numbers.h"
#include "lockstep/callbacks.h"
#include "lockstep/files.h"
#include "lockstep/model.h"

namespace lockstep {
namespace {

bool is_counter(const std::string& name) { return name == "epoch" || name == "batch"; }

std::string format_placeholder(const std::string& placeholder,
                               const std::function<double(const std::string&)>& value_of) {
  const std::string name = placeholder.substr(0, placeholder.find(':'));
  const std::string format = "{" + placeholder.substr(name.size()) + "}";
  const double value = value_of(name);
  try {
    return is_counter(name) ? text(format, static_cast<int64_t>(value)) : text(format, value);
  } catch (const fmt::format_error& error) {
    fail("ModelCheckpoint: cannot format {{{}}} in the path: {}", placeholder, error.what());
  }
}

/// Like Python's str.format, with names only.
std::string fill_path(const std::string& pattern,
                      const std::function<double(const std::string&)>& value_of) {
  std::string path;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const char letter = pattern[i];
    if (letter != '{' && letter != '}') {
      path += letter;
    } else if (pattern[i + 1] == letter) {
      path += pattern[++i];
    } else {
      const size_t end = pattern.find('}', i);
      require(letter == '{' && end != std::string::npos,
              "ModelCheckpoint: the path {} has an unmatched brace", pattern);
      path += format_placeholder(pattern.substr(i + 1, end - i - 1), value_of);
      i = end;
    }
  }
  return path;
}

/// A path of the same kind, in the deepest folder that no placeholder changes.
std::string probe_path(const std::string& pattern) {
  const std::string sample = fill_path(pattern, [](const std::string& /*name*/) { return 0; });
  const size_t folder = pattern.rfind('/', pattern.find_first_of("{}")) + 1;
  return pattern.substr(0, folder) + sample.substr(sample.rfind('/') + 1);
}

}  // namespace

ModelCheckpoint::ModelCheckpoint(std::string filepath, const ModelCheckpointOptions& options)
    : MonitorCallback(options.monitor, options.mode, 0),
      filepath_(std::move(filepath)),
      options_(options),
      best_(options.initial_value_threshold) {
  require(options.save_freq >= 0, "ModelCheckpoint: save_freq must not be negative, got {}",
          options.save_freq);
  require(filepath_.ends_with(".weights.h5") == options.save_weights_only,
          "ModelCheckpoint: a path ends in .weights.h5 with save_weights_only, and only then; "
          "got {}",
          filepath_);
}

std::vector<std::string> ModelCheckpoint::monitored() const {
  std::vector<std::string> names;
  if (options_.save_best_only) names.push_back(options_.monitor);
  fill_path(filepath_, [&](const std::string& name) {
    if (!is_counter(name) && name != "learning_rate") names.push_back(name);
    return 0;
  });
  return names;
}

void ModelCheckpoint::on_train_begin() {
  if (options_.save_best_only) MonitorCallback::on_train_begin();
  for (const std::string& name : monitored()) {
    require(options_.save_freq == 0 || !name.starts_with("val_"),
            "ModelCheckpoint: \"{}\" is known only when an epoch ends, but save_freq is {} steps",
            name, options_.save_freq);
  }
  if (!run().is_chief) return;
  const std::string probe = probe_path(filepath_);
  options_.save_weights_only ? check_writable(probe) : check_saveable(probe);
}

void ModelCheckpoint::on_train_batch_end(const Steps& steps, const Logs& logs) {
  steps_in_epoch_ = steps.first + steps.count;
  if (options_.save_freq > 0 && steps.total % options_.save_freq == 0) save(logs);
}

void ModelCheckpoint::on_epoch_end(int epoch, Logs& logs) {
  if (options_.save_freq == 0) save(logs);
  if (options_.save_best_only && !best_ && epoch + 1 == run().epochs && run().is_chief) {
    warn(text("ModelCheckpoint has not saved {}, since no epoch had a number for {}", filepath_,
              options_.monitor));
  }
}

void ModelCheckpoint::on_checkpoint(Checkpoint& checkpoint) {
  checkpoint.part(options_.monitor).keep("best", best_);
  checkpoint.keep("steps_in_epoch", steps_in_epoch_);
}

void ModelCheckpoint::save(const Logs& logs) {
  if (options_.save_best_only &&
      !(logs.has(options_.monitor) && is_better(logs[options_.monitor], best_)))
    return;
  for (const std::string& name : monitored()) {
    if (logs.has(name)) continue;
    if (run().is_chief)
      warn(text("ModelCheckpoint skips epoch {}, which has no {} for {}", epoch_ + 1, name,
                filepath_));
    return;
  }
  if (run().is_chief) {
    const std::string path = fill_path(filepath_, [&](const std::string& name) {
      if (is_counter(name))
        return static_cast<double>(name == "epoch" ? epoch_ + 1 : steps_in_epoch_);
      return name == "learning_rate" ? model().optimizer().learning_rate() : logs[name];
    });
    options_.save_weights_only ? model().save_weights(path) : model().save(path);
    if (options_.verbose > 0) std::cout << "Saved " << path << '\n';
  }
  if (options_.save_best_only) best_ = logs[options_.monitor];
}

}  // namespace lockstep
