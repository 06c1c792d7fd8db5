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

/// A depth, a height and a width. One number stands for all three.
struct Size3 : std::array<std::int64_t, 3> {
  Size3(std::int64_t all = 1) : Size3(all, all, all) {}
  Size3(std::int64_t depth, std::int64_t height, std::int64_t width)
      : std::array<std::int64_t, 3>{depth, height, width} {}

  Config to_config() const;
  static Size3 from_config(const Config& config);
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

/// The faces of a volume: one number for all, one for each axis, or a pair for each axis.
struct Margins3 : std::array<Size2, 3> {
  Margins3(std::int64_t all = 0) : Margins3(all, all, all) {}
  Margins3(Size2 depth, Size2 rows, Size2 columns) : std::array<Size2, 3>{depth, rows, columns} {}

  Config to_config() const;
  static Margins3 from_config(const Config& config);
};

/// The numbers between two ends. One number stands for those between its negative and itself.
struct Interval {
  Interval(double reach = 0) : Interval(-reach, reach) {}
  Interval(double a, double b) : low(a < b ? a : b), high(a < b ? b : a) {}

  Config to_config() const;
  static Interval from_config(const Config& config);

  double low;
  double high;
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
