#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep {

/// A JSON value: how layers, optimizers and the like describe themselves in files.
class Config {
 public:
  enum class Kind : std::uint8_t { Null, Bool, Integer, Real, Text, List, Object };

  Config() = default;
  Config(bool value) : kind_(Kind::Bool), integer_(value ? 1 : 0) {}
  Config(int value) : kind_(Kind::Integer), integer_(value) {}
  Config(std::int64_t value) : kind_(Kind::Integer), integer_(value) {}
  Config(double value) : kind_(Kind::Real), real_(value) {}
  Config(std::string value) : kind_(Kind::Text), text_(std::move(value)) {}
  Config(const char* value) : Config(std::string(value)) {}

  // Out of line, which keeps the many functions that build configs small.
  Config(const Config&);
  Config(Config&&) noexcept;
  Config& operator=(const Config&);
  Config& operator=(Config&&) noexcept;
  ~Config();

  static Config list(std::vector<Config> items = {});
  static Config object(const std::vector<std::pair<std::string, Config>>& members = {});
  /// Reads JSON, and Python's NaN and Infinity. Nesting is limited to 200 levels.
  static Config parse(std::string_view json);
  std::string dump() const;

  Kind kind() const { return kind_; }
  bool is_null() const { return kind_ == Kind::Null; }
  bool is_number() const { return kind_ == Kind::Integer || kind_ == Kind::Real; }
  bool is_text() const { return kind_ == Kind::Text; }
  bool is_list() const { return kind_ == Kind::List; }
  bool is_object() const { return kind_ == Kind::Object; }

  // Each of these throws if the value is of another kind.
  bool boolean() const;
  std::int64_t integer() const;
  double number() const;
  const std::string& text() const;
  /// The items of a list, or the values of an object.
  const std::vector<Config>& items() const;
  const std::vector<std::string>& keys() const;
  const Config& at(std::size_t index) const;

  bool has(std::string_view key) const;
  /// A member of an object, or null if there is none.
  const Config& operator[](std::string_view key) const;
  void set(std::string_view key, Config value);
  void erase(std::string_view key);
  void push_back(Config value);

  bool operator==(const Config& other) const;

 private:
  void expect(bool matches, std::string_view wanted) const;

  Kind kind_ = Kind::Null;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  std::vector<Config> items_;
  std::vector<std::string> keys_;
};

/// JSON, shortened to suit an error message.
std::string to_string(const Config& config);

}  // namespace lockstep
