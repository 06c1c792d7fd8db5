#pragma once

#include "lockstep/layer.h"

// The types of options that Keras lets one write in several ways.
namespace lockstep {

/// A length along the one axis of a 1D layer.
struct Size1 : std::array<std::int64_t, 1> {
  Size1(std::int64_t length = 1) : std::array<std::int64_t, 1>{length} {}

  Config to_config() const;
  static Size1 from_config(const Config& config);
};

/// The edges of an image: one number for all, {rows, columns}, or {{top, bottom}, {left, right}}.
struct Margins {
  Margins(std::int64_t all = 0) : Margins(all, all) {}
  Margins(Size2 top_and_bottom, Size2 left_and_right)
      : rows(top_and_bottom), columns(left_and_right) {}

  Config to_config() const;
  static Margins from_config(const Config& config);

  Size2 rows;
  Size2 columns;
};

/// A number, a list of numbers or an array.
struct Numbers {
  Numbers(double number = 0) : array(Array::full({}, number, DType::Float64)) {}
  Numbers(std::initializer_list<double> list) : array(std::vector<double>(list)) {}
  Numbers(const Array& values) : array(values.clone()) {}

  Config to_config() const;
  static Numbers from_config(const Config& config);

  Array array;
};

}  // namespace lockstep
