#include "lockstep/fields.h"

#include <cmath>

#include "core/fail.h"
#include "core/numbers.h"

namespace lockstep {
namespace {

std::string describe_range(const Rule& rule) {
  std::vector<std::string> bounds;
  if (std::isfinite(rule.minimum)) {
    bounds.push_back(text("{} {}", rule.above_minimum ? "above" : "at least", rule.minimum));
  }
  if (std::isfinite(rule.maximum)) {
    bounds.push_back(text("{} {}", rule.below_maximum ? "below" : "at most", rule.maximum));
  }
  return bounds.empty() ? "a number" : join(bounds, " and ");
}

void check_rule(const Config& value, const Rule& rule) {
  if (value.is_list()) {
    for (const Config& item : value.items()) check_rule(item, rule);
  } else if (value.is_number()) {
    const double number = value.number();
    const bool inside = (rule.above_minimum ? number > rule.minimum : number >= rule.minimum) &&
                        (rule.below_maximum ? number < rule.maximum : number <= rule.maximum);
    if (!inside) fail("must be {}, got {}", describe_range(rule), value);
  } else if (value.is_text() && !rule.choices.empty() && !contains(rule.choices, value.text())) {
    fail("must be one of {}; got {}", join(rule.choices), value);
  }
}

// New Keras versions add options that are off by default. Those need no support.
bool is_switched_off(const Config& value) {
  return value.is_null() || value == Config(false) || value == Config::list() ||
         value == Config::object();
}

}  // namespace

int detail::decode_int(const Config& config) {
  const int64_t value = config.integer();
  require(std::in_range<int>(value), "{} is too large", value);
  return static_cast<int>(value);
}

Fields::Fields(const Config* source) : source_(source), visited_(Config::object()) {}

void Fields::visit(const char* key, void* field, const Rule& rule, Encoder encode, Decoder decode) {
  visited_.set(key, {});
  try {
    if (reading() && source_->has(key)) decode((*source_)[key], field);
    visited_.set(key, encode(field));
    check_rule(visited_[key], rule);
  } catch (const Error& error) {
    problems_.push_back(text("option \"{}\": {}", key, error.what()));
  }
}

void Fields::ignore(std::initializer_list<const char*> keys) {
  if (!reading()) return;
  for (const char* key : keys) visited_.set(key, {});
}

void Fields::fixed(const char* key, const Config& value) {
  visited_.set(key, value);
  if (!reading()) return;
  const Config& given = (*source_)[key];
  if (given.is_null() || given == value) return;
  problems_.push_back(text("option \"{}\": only {} is supported, got {}", key, value, given));
}

Config Fields::finish() {
  if (reading() && !source_->is_null()) {
    for (const std::string& key : source_->keys()) {
      if (visited_.has(key) || is_switched_off((*source_)[key])) continue;
      problems_.push_back(text("option \"{}\" is not supported (it is {})", key, (*source_)[key]));
    }
  }
  if (!problems_.empty()) throw Error(join(problems_, "; "));
  return std::move(visited_);
}

}  // namespace lockstep
