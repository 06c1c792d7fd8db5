#include "nn/layers/built_in.h"

namespace lockstep {
namespace {

Config nested_lists(const Array& array) {
  if (array.shape().empty()) return array.item();
  Config list = Config::list();
  for (int64_t i = 0; i < array.shape()[0]; ++i) list.push_back(nested_lists(array.row(i)));
  return list;
}

void flatten_numbers(const Config& nested, const Shape& shape, std::vector<double>& values) {
  if (shape.empty()) {
    const bool is_flag = nested.kind() == Config::Kind::Bool;
    values.push_back(is_flag ? static_cast<double>(nested.boolean()) : nested.number());
    return;
  }
  require(nested.is_list() && std::ssize(nested.items()) == shape[0],
          "expected a list of {} items, got {}", shape[0], nested);
  const Shape inner = shape.axes(1, shape.rank());
  for (const Config& item : nested.items()) flatten_numbers(item, inner, values);
}

}  // namespace

Config Size1::to_config() const { return Config::list({front()}); }

Size1 Size1::from_config(const Config& config) {
  if (config.is_number()) return config.integer();
  require(config.items().size() == 1, "expected one number, got {}", config);
  return config.at(0).integer();
}

Config Size3::to_config() const { return Config::list({at(0), at(1), at(2)}); }

Size3 Size3::from_config(const Config& config) {
  if (config.is_number()) return config.integer();
  require(config.items().size() == 3, "expected one number or three, got {}", config);
  return {config.at(0).integer(), config.at(1).integer(), config.at(2).integer()};
}

Config Margins::to_config() const { return Config::list({rows.to_config(), columns.to_config()}); }

Margins Margins::from_config(const Config& config) {
  if (config.is_number()) return config.integer();
  require(config.items().size() == 2, "expected one number, two, or two pairs; got {}", config);
  return {Size2::from_config(config.at(0)), Size2::from_config(config.at(1))};
}

Config Margins3::to_config() const {
  return Config::list({at(0).to_config(), at(1).to_config(), at(2).to_config()});
}

Margins3 Margins3::from_config(const Config& config) {
  if (config.is_number()) return config.integer();
  require(config.items().size() == 3, "expected one number, three, or three pairs; got {}", config);
  return {Size2::from_config(config.at(0)), Size2::from_config(config.at(1)),
          Size2::from_config(config.at(2))};
}

Config Interval::to_config() const { return Config::list({low, high}); }

Interval Interval::from_config(const Config& config) {
  if (config.is_number()) return config.number();
  require(config.items().size() == 2, "expected one number or two, got {}", config);
  return {config.at(0).number(), config.at(1).number()};
}

Config Numbers::to_config() const { return nested_lists(array); }

Numbers Numbers::from_config(const Config& config) {
  // Keras wraps a tensor or a NumPy array in an object.
  const Config& nested = config.is_object() ? config["config"]["value"] : config;
  Shape shape;
  for (const Config* level = &nested; level->is_list(); level = &level->at(0))
    shape.push_back(std::ssize(level->items()));
  std::vector<double> values;
  flatten_numbers(nested, shape, values);
  return Array(values, shape);
}

}  // namespace lockstep
