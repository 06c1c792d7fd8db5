#include <cmath>
#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "lockstep/config.h"

namespace lockstep {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kDeepestJson = 200;
constexpr std::size_t kLongestJson = std::size_t{256} << 20;
constexpr std::size_t kMostJsonKeys = 10000;
/// Each key is compared with those before it in its object.
constexpr std::size_t kMostKeyComparisons = 100'000'000;

// Python writes these bare words, which JSON lacks. They pass through the parser as strings that
// start with a NUL.
const std::array<std::pair<std::string_view, double>, 3> kBareWords = {
    {{"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}}};

std::string quote_bare_words(std::string_view json) {
  std::string quoted;
  quoted.reserve(json.size());
  bool in_string = false;
  while (!json.empty()) {
    const auto* word =
        in_string ? kBareWords.end()
                  : std::find_if(kBareWords.begin(), kBareWords.end(),
                                 [&](const auto& entry) { return json.starts_with(entry.first); });
    if (word != kBareWords.end()) {
      quoted += text(R"("\u0000{}")", word->first);
      json.remove_prefix(word->first.size());
      continue;
    }
    if (json[0] == '"') in_string = !in_string;
    const std::string_view unit = json.substr(0, json[0] == '\\' ? 2 : 1);
    quoted += unit;
    json.remove_prefix(unit.size());
  }
  return quoted;
}

class ConfigBuilder : public nlohmann::json_sax<Json> {
 public:
  /// A value takes some 100 bytes of memory, however short its text.
  explicit ConfigBuilder(std::size_t bytes) : most_values_(1'000'000 + bytes / 8) {}

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override {
    return value > INT64_MAX ? add(static_cast<double>(value))
                             : add(static_cast<std::int64_t>(value));
  }
  bool number_float(double value, const std::string& /*spelling*/) override { return add(value); }
  bool string(std::string& value) override {
    for (const auto& [word, number] : kBareWords) {
      if (value.starts_with('\0') && value.substr(1) == word) return add(number);
    }
    return add(std::move(value));
  }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Config::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Config::list()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(std::string& key) override {
    const std::size_t earlier = open_.back().first.keys().size();
    require(earlier < kMostJsonKeys, "a JSON object has over {} keys", kMostJsonKeys);
    key_comparisons_ += earlier * (1 + key.size() / 256);
    require(key_comparisons_ <= kMostKeyComparisons, "the JSON has too many large objects");
    open_.back().second = std::move(key);
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view message = error.what();
    fail("invalid JSON: {}", message.substr(message.find(']') + 2, 200));
  }

  Config take_result() { return std::move(result_); }

 private:
  bool add(Config value) {
    require(++values_ <= most_values_, "the JSON has over {} values, the limit for its length",
            most_values_);
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (auto& [parent, key] = open_.back(); parent.is_list()) {
      parent.push_back(std::move(value));
    } else {
      parent.set(key, std::move(value));
    }
    return true;
  }
  bool open(Config container) {
    require(open_.size() < kDeepestJson, "JSON is nested deeper than {} levels", kDeepestJson);
    open_.emplace_back(std::move(container), "");
    return true;
  }
  bool close() {
    Config container = std::move(open_.back().first);
    open_.pop_back();
    return add(std::move(container));
  }

  std::vector<std::pair<Config, std::string>> open_;
  Config result_;
  std::size_t most_values_;
  std::size_t values_ = 0;
  std::size_t key_comparisons_ = 0;
};

std::string quoted_json(const std::string& value) {
  return Json(value).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

std::string real_json(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return Json(value).dump();
}

}  // namespace

Config Config::parse(std::string_view json) {
  require(json.size() <= kLongestJson, "the JSON has {} bytes; the limit is {}", json.size(),
          kLongestJson);
  ConfigBuilder builder(json.size());
  Json::sax_parse(quote_bare_words(json), &builder);
  return builder.take_result();
}

std::string Config::dump() const {
  switch (kind_) {
    case Kind::Null: return "null";
    case Kind::Bool: return integer_ != 0 ? "true" : "false";
    case Kind::Integer: return std::to_string(integer_);
    case Kind::Real: return real_json(real_);
    case Kind::Text: return quoted_json(text_);
    default: break;
  }
  std::string json = is_list() ? "[" : "{";
  for (std::size_t i = 0; i < items_.size(); ++i) {
    if (i > 0) json += ", ";
    if (is_object()) json += quoted_json(keys_[i]) + ": ";
    json += items_[i].dump();
  }
  return json + (is_list() ? "]" : "}");
}

}  // namespace lockstep
