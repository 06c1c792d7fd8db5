#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "lockstep/array.h"
#include "lockstep/config.h"

namespace lockstep {

/// The values that an option may take. It applies to each item of a list.
struct Rule {
  double minimum = -std::numeric_limits<double>::infinity();
  double maximum = std::numeric_limits<double>::infinity();
  bool above_minimum = false;
  bool below_maximum = false;
  std::vector<std::string> choices{};

  static Rule positive() { return {.minimum = 0, .above_minimum = true}; }
  static Rule not_negative() { return {.minimum = 0}; }
  static Rule unit_interval() { return {.minimum = 0, .maximum = 1}; }
  static Rule below_one() { return {.minimum = 0, .maximum = 1, .below_maximum = true}; }
  static Rule one_of(std::vector<std::string> choices) { return {.choices = std::move(choices)}; }
};

namespace detail {

template <class T>
concept SelfDescribing = requires(const T& value, const Config& config) {
  value.to_config();
  T::from_config(config);
};

template <class T>
Config encode(const T& value) {
  if constexpr (SelfDescribing<T>) {
    return value.to_config();
  } else if constexpr (std::is_same_v<T, DType>) {
    return to_string(value);
  } else if constexpr (std::is_convertible_v<T, Config>) {
    return value;
  } else if constexpr (requires { value.has_value(); }) {
    return value ? encode(*value) : Config();
  } else {
    Config list = Config::list();
    for (const auto& item : value) {
      const bool unknown = std::is_same_v<T, Shape> && encode(item) == Config(kUnknown);
      list.push_back(unknown ? Config() : encode(item));
    }
    return list;
  }
}

int decode_int(const Config& config);

template <class T>
T decode(const Config& config) {
  if constexpr (SelfDescribing<T>) {
    return T::from_config(config);
  } else if constexpr (std::is_same_v<T, Config>) {
    return config;
  } else if constexpr (std::is_same_v<T, DType>) {
    return parse_dtype(config.text());
  } else if constexpr (std::is_same_v<T, bool>) {
    return config.boolean();
  } else if constexpr (std::is_same_v<T, int>) {
    return decode_int(config);
  } else if constexpr (std::is_integral_v<T>) {
    return config.integer();
  } else if constexpr (std::is_floating_point_v<T>) {
    return config.number();
  } else if constexpr (std::is_same_v<T, std::string>) {
    return config.text();
  } else if constexpr (requires(T value) { value.has_value(); }) {
    return config.is_null() ? T() : T(decode<typename T::value_type>(config));
  } else {
    // Keras lets one number stand for a list of one.
    const Config items = config.is_list() ? config : Config::list({config});
    T list;
    for (const Config& item : items.items()) {
      const bool unknown = std::is_same_v<T, Shape> && item.is_null();
      list.push_back(decode<typename T::value_type>(unknown ? Config(kUnknown) : item));
    }
    return list;
  }
}

}  // namespace detail

/// Visits the fields of an options struct. The struct lists them once, and reading, writing and
/// range checks follow from that list:
///
///     struct ScaleOptions {
///       double factor = 1;
///       void fields(Fields& field) { field("factor", factor, Rule::positive()); }
///     };
class Fields {
 public:
  /// The options as a config. Throws if one breaks its rule.
  template <class Options>
  static Config write(Options options) {
    Fields fields(nullptr);
    options.fields(fields);
    return fields.finish();
  }

  /// Options from a config. Throws one error that lists every key which is invalid, or unknown
  /// and set.
  template <class Options>
  static Options read(const Config& config) {
    Options options;
    Fields fields(&config);
    options.fields(fields);
    fields.finish();
    return options;
  }

  template <class T>
  void operator()(const char* key, T& value, const Rule& rule = {}) {
    visit(
        key, &value, rule,
        [](const void* field) { return detail::encode(*static_cast<const T*>(field)); },
        [](const Config& config, void* field) {
          *static_cast<T*>(field) = detail::decode<T>(config);
        });
  }

  /// Keys that files may hold and that change no result.
  void ignore(std::initializer_list<const char*> keys);
  /// A key of which only one value is supported.
  void fixed(const char* key, const Config& value);
  bool reading() const { return source_ != nullptr; }

 private:
  using Encoder = Config (*)(const void*);
  using Decoder = void (*)(const Config&, void*);

  explicit Fields(const Config* source);
  void visit(const char* key, void* field, const Rule& rule, Encoder encode, Decoder decode);
  Config finish();

  const Config* source_;
  Config visited_;
  std::vector<std::string> problems_;
};

}  // namespace lockstep
