#pragma once

#include <string>
#include <vector>

namespace lockstep {

struct Curve {
  struct Point {
    double x;
    double y;
  };

  std::string label;
  /// A point that is not finite leaves a gap.
  std::vector<Point> points{};
};

/// Its x values are whole numbers.
struct LineChart {
  std::string title;
  std::string x_label;
  std::vector<Curve> curves;
};

/// An SVG document with the charts in a grid.
std::string draw_svg(const std::vector<LineChart>& charts);

}  // namespace lockstep
