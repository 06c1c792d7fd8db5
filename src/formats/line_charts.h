#pragma once

#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct Curve {
  struct Point {
    double x;
    double y;
  };

  /// Without one, the curve is not in the legend.
  std::string label;
  /// A point that is not finite leaves a gap.
  std::vector<Point> points{};
};

struct LineChart {
  /// A vertical line.
  struct Mark {
    double x;
    std::string label;
  };

  std::string title;
  std::string x_label;
  std::vector<Curve> curves;
  /// Whether x is positive and on a logarithmic axis. Otherwise it is a whole number.
  bool is_logarithmic = false;
  std::optional<Mark> mark{};
};

/// An SVG document with the charts in a grid.
std::string draw_svg(const std::vector<LineChart>& charts);

}  // namespace lockstep
