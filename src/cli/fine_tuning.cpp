#include "cli/fine_tuning.h"

#include <fmt/format.h>
#include <CLI/CLI.hpp>
#include <algorithm>

#include <charconv>
#include <cmath>
#include <iostream>

#include "cli/data_files.h"

namespace lockstep::cli {
namespace {

/// Nothing unless all of the word is a number.
template <class Number>
std::optional<Number> number_in(std::string_view word) {
  Number number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(number)
                                                                  : std::nullopt;
}

int class_named(const std::string& name, const std::vector<std::string>& labels,
                std::int64_t classes) {
  const auto label = std::ranges::find(labels, tidy_text(name));
  if (label != labels.end()) return static_cast<int>(label - labels.begin());
  const int number = number_in<int>(name).value_or(-1);
  if (number >= 0 && number < classes) return number;
  throw UsageError(
      fmt::format("--class-weight: there is no class \"{}\"; they are {}", name,
                  labels.empty() ? fmt::format("0 to {}", classes - 1) : some_of(labels)));
}

/// Each entry is CLASS=WEIGHT, or else there is one weight for each class.
std::map<int, double> listed_weights(const std::vector<std::string>& entries,
                                     const std::vector<std::string>& labels, std::int64_t classes) {
  std::map<int, double> weights;
  for (const std::string& entry : entries) {
    const size_t sign = entry.rfind('=');
    const bool is_named = sign != std::string::npos;
    const double weight = number_in<double>(is_named ? entry.substr(sign + 1) : entry).value_or(-1);
    if (!std::isfinite(weight) || weight < 0) {
      throw UsageError(
          fmt::format("--class-weight: expected balanced, or weights of at least 0 as in 1,2.5 or "
                      "left=2.5; got \"{}\"",
                      entry));
    }
    if (!is_named && std::ssize(entries) != classes) {
      throw UsageError(fmt::format("--class-weight: the model has {} classes, but the list has {}",
                                   classes, entries.size()));
    }
    const int label = is_named ? class_named(entry.substr(0, sign), labels, classes)
                               : static_cast<int>(&entry - entries.data());
    if (!weights.emplace(label, weight).second)
      throw UsageError(fmt::format("--class-weight: {} gives its class a second weight", entry));
  }
  return weights;
}

}  // namespace

void add_fine_tuning_options(CLI::App& command, FineTuningArguments& arguments) {
  const auto as_list = [](CLI::Option* option) {
    return option->delimiter(',')
        ->allow_extra_args(false)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->group("Fine-tuning");
  };
  const auto add_change = [&](const char* name, bool freezes, const char* purpose) {
    const auto note = [&arguments, freezes](const std::vector<std::string>& patterns) {
      for (const std::string& pattern : patterns) arguments.changes.push_back({pattern, freezes});
    };
    as_list(command.add_option_function<std::vector<std::string>>(name, note, purpose))
        ->trigger_on_parse();
  };
  add_change("--freeze", true, "Layers that do not train, by name or pattern: base,'block*'");
  add_change("--unfreeze", false, "Layers that do; these two options act in their order");
  as_list(
      command.add_option("--class-weight", arguments.class_weight,
                         "balanced, a weight for each class as in 1,2.5, or some as in left=2.5"));
}

void change_frozen_layers(const FineTuningArguments& arguments, const Model& model) {
  for (const auto& [pattern, freezes] : arguments.changes) {
    try {
      freezes ? model.freeze(pattern) : model.unfreeze(pattern);
    } catch (const Error& error) {
      throw UsageError(fmt::format("{}: {}", freezes ? "--freeze" : "--unfreeze", error.what()));
    }
  }
  if (!arguments.changes.empty() && model.built() && model.trainable_variables().empty())
    throw UsageError("--freeze leaves no weight to train; thaw a layer with --unfreeze after it");
}

void set_class_weight(const FineTuningArguments& arguments, const Model& model,
                      const DataNames& names, const TrainingData& data, FitOptions& options) {
  const std::vector<std::string>& entries = arguments.class_weight;
  if (entries.empty()) return;
  const ModelShapes shapes(model);
  const std::optional<std::int64_t> classes = shapes.classes_of_classifier(names);
  if (!classes)
    throw UsageError("--class-weight is for a model whose one output tells classes apart");
  if (entries != std::vector<std::string>{"balanced"}) {
    options.class_weight = listed_weights(entries, names.labels, *classes);
  } else if (data.in_order.empty()) {
    options.balance_classes = true;
  } else {
    options.class_weight = balanced_class_weight(model, data.in_order);
  }
}

void adapt_model(const Model& model, const TrainingData& data) {
  if (data.in_order.empty()) return;
  for (const std::string& sentence : model.adapt(data.in_order)) {
    if (model.compile_options().strategy.is_chief()) std::cerr << "notice: " << sentence << '\n';
  }
}

}  // namespace lockstep::cli
