#include "nn/catalog.h"

#include <cctype>

namespace lockstep {
namespace {

constexpr const char* kUnsaveable = "__cpp_function__";

char lower_case(char letter) {
  return static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
}
bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }

std::string plain_spelling(std::string_view name) {
  std::string plain;
  for (const char letter : name) {
    if (letter != '_') plain += lower_case(letter);
  }
  return plain;
}

}  // namespace

Config keras_object(const std::string& module, const std::string& class_name, Config config) {
  return Config::object({{"module", module},
                         {"class_name", class_name},
                         {"config", std::move(config)},
                         {"registered_name", {}}});
}

Config unsaveable(const std::string& kind) {
  return Config::object({{"class_name", kUnsaveable}, {"config", kind}});
}

bool holds_unsaveable(const Config& config) {
  if (config["class_name"] == Config(kUnsaveable)) return true;
  return (config.is_list() || config.is_object()) &&
         std::any_of(config.items().begin(), config.items().end(), holds_unsaveable);
}

bool is_own_code(const Config& description) {
  if (described_name(description) == "__lambda__") return true;
  // Keras writes no module for what the main script defines.
  if (!description["module"].is_text())
    return description.has("module") && !description["registered_name"].is_null();
  const std::string& module = description["module"].text();
  const std::string package = module.substr(0, module.find('.'));
  // Until 3.16 every function was written as one of "builtins".
  return package != "keras" && package != "tf_keras" && package != "builtins";
}

bool is_function(const Config& description) {
  return description["class_name"] == Config("function");
}

std::string own_code_refusal(std::string_view kind, const Config& description) {
  const Config& module = description["module"];
  const bool has_module = module.is_text() && module.text() != "builtins";
  return text("the {} \"{}\" is Python code {}, not Keras's, and is never run", kind,
              described_name(description), has_module ? "of " + module.text() : "of your own");
}

std::string described_name(const Config& description) {
  if (description.is_text()) return description.text();
  require(description["class_name"].is_text(), "expected a name or a class, got {}", description);
  const std::string& class_name = description["class_name"].text();
  return class_name == "function" ? description["config"].text() : class_name;
}

Config described_options(const Config& description) {
  return description["config"].is_object() ? description["config"] : Config();
}

bool same_name(std::string_view a, std::string_view b) {
  return plain_spelling(a) == plain_spelling(b);
}

std::string snake_case(std::string_view class_name) {
  std::string name;
  for (size_t i = 0; i < class_name.size(); ++i) {
    const bool before_word = i + 1 < class_name.size() && is_lower(class_name[i + 1]);
    if (i > 0 && is_upper(class_name[i]) && (before_word || is_lower(class_name[i - 1])))
      name += '_';
    name += lower_case(class_name[i]);
  }
  return name;
}

}  // namespace lockstep
