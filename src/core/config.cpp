#include "lockstep/config.h"

#include <cmath>

#include "core/fail.h"
#include "core/numbers.h"

namespace lockstep {

Config::Config(const Config&) = default;
Config::Config(Config&&) noexcept = default;
Config& Config::operator=(const Config&) = default;
Config& Config::operator=(Config&&) noexcept = default;
Config::~Config() = default;

Config Config::list(std::vector<Config> items) {
  Config config;
  config.kind_ = Kind::List;
  config.items_ = std::move(items);
  return config;
}

Config Config::object(const std::vector<std::pair<std::string, Config>>& members) {
  Config config;
  config.kind_ = Kind::Object;
  for (const auto& [key, value] : members) config.set(key, value);
  return config;
}

void Config::expect(bool matches, std::string_view wanted) const {
  require(matches, "expected {}, got {}", wanted, *this);
}

bool Config::boolean() const {
  expect(kind_ == Kind::Bool || kind_ == Kind::Integer, "true or false");
  return integer_ != 0;
}

int64_t Config::integer() const {
  if (kind_ == Kind::Integer) return integer_;
  expect(kind_ == Kind::Real && real_ == std::floor(real_) && std::abs(real_) < 0x1p62,
         "a whole number");
  return static_cast<int64_t>(real_);
}

double Config::number() const {
  expect(is_number(), "a number");
  return kind_ == Kind::Real ? real_ : static_cast<double>(integer_);
}

const std::string& Config::text() const {
  expect(is_text(), "text");
  return text_;
}

const std::vector<Config>& Config::items() const {
  expect(is_list() || is_object(), "a list");
  return items_;
}

const std::vector<std::string>& Config::keys() const {
  expect(is_object(), "an object");
  return keys_;
}

const Config& Config::at(size_t index) const {
  require(index < items().size(), "expected a list of at least {} items, got {}", index + 1, *this);
  return items_[index];
}

bool Config::has(std::string_view key) const { return contains(keys_, key); }

const Config& Config::operator[](std::string_view key) const {
  static const Config null;
  const auto found = std::find(keys_.begin(), keys_.end(), key);
  return found == keys_.end() ? null : items_[found - keys_.begin()];
}

void Config::set(std::string_view key, Config value) {
  const auto found = std::find(keys().begin(), keys().end(), key);
  if (found != keys_.end()) {
    items_[found - keys_.begin()] = std::move(value);
  } else {
    keys_.emplace_back(key);
    items_.push_back(std::move(value));
  }
}

void Config::erase(std::string_view key) {
  const auto found = std::find(keys_.begin(), keys_.end(), key);
  if (found == keys_.end()) return;
  items_.erase(items_.begin() + (found - keys_.begin()));
  keys_.erase(found);
}

void Config::push_back(Config value) {
  expect(is_list(), "a list");
  items_.push_back(std::move(value));
}

bool Config::operator==(const Config& other) const {
  if (is_number() && other.is_number()) return number() == other.number();
  return kind_ == other.kind_ && integer_ == other.integer_ && text_ == other.text_ &&
         keys_ == other.keys_ && items_ == other.items_;
}

std::string to_string(const Config& config) {
  constexpr size_t kLongest = 120;
  const std::string json = config.dump();
  return json.size() <= kLongest ? json : json.substr(0, kLongest) + "...";
}

}  // namespace lockstep
