#include "formats/line_charts.h"

#include <array>
#include <cmath>

#include "core/fail.h"
#include "formats/svg.h"

namespace lockstep {
namespace {

// A chart's size, and the edges of its plot, in pixels.
constexpr int kChartWidth = 460;
constexpr int kChartHeight = 310;
constexpr int kPlotLeft = 68;
constexpr int kPlotRight = 436;
constexpr int kPlotTop = 62;
constexpr int kPlotBottom = 262;

/// Blue and orange stay apart for colour-blind readers.
constexpr std::array kCurveColors = {"#1f6fb4", "#e07000"};

/// Maps values to pixels, with ticks at multiples of 1, 2 or 5 times a power of ten.
class ChartAxis {
 public:
  ChartAxis(const std::vector<double>& values, bool is_count, int from, int to)
      : from_(from), to_(to) {
    if (!values.empty()) {
      low_ = *std::min_element(values.begin(), values.end());
      high_ = *std::max_element(values.begin(), values.end());
    }
    const double size = std::max(std::abs(low_), std::abs(high_));
    const bool is_zero = size < 1e-300;
    if (is_zero || high_ - low_ <= size * 1e-4) {
      const double margin = is_count || is_zero ? 1 : size / 10;
      low_ -= margin;
      high_ += margin;
    }
    const double least = std::max((high_ - low_) / 6, is_count ? 1.0 : 0.0);
    const double power = std::pow(10, std::floor(std::log10(least)));
    for (const int factor : {10, 5, 2, 1}) {
      if (factor * power >= least) spacing_ = factor * power;
    }
    if (is_count) return;
    low_ = std::floor(low_ / spacing_) * spacing_;
    high_ = std::ceil(high_ / spacing_) * spacing_;
  }

  double pixel(double value) const {
    return from_ + (value - low_) / (high_ - low_) * (to_ - from_);
  }

  double low() const { return low_; }
  double high() const { return high_; }

  std::vector<double> ticks() const {
    std::vector<double> values;
    const int64_t last = std::llround(std::floor(high_ / spacing_ + 1e-6));
    for (int64_t i = std::llround(std::ceil(low_ / spacing_ - 1e-6)); i <= last; ++i)
      values.push_back(static_cast<double>(i) * spacing_);
    return values;
  }

 private:
  double low_ = 0;
  double high_ = 1;
  double spacing_ = 1;
  int from_;
  int to_;
};

/// The powers of ten between 10^low and 10^high, with 2 and 5 times each where there is room.
std::vector<std::pair<double, std::string>> logarithmic_ticks(double low, double high) {
  std::vector<std::pair<double, std::string>> ticks;
  const int stride = high - low > 7 ? 2 : 1;
  for (auto power = static_cast<int>(std::floor(low)); power <= high; power += stride) {
    for (const int factor : {1, 2, 5}) {
      const double place = power + std::log10(factor);
      if (place >= low && place <= high && (factor == 1 || high - low < 2.5))
        ticks.emplace_back(place, text("{:g}", std::pow(10, place)));
    }
  }
  return ticks;
}

/// Also leaves out values so large that the range of an axis could overflow.
bool is_drawable(const Curve::Point& point) { return std::abs(point.y) < 1e300; }

std::string draw_grid(const ChartAxis& x, const ChartAxis& y, bool is_logarithmic) {
  std::string svg;
  for (const double tick : y.ticks()) {
    svg +=
        text("<path d='M{} {:.1f}H{}' stroke='#e2e2e2'/>\n", kPlotLeft, y.pixel(tick), kPlotRight);
    svg += svg_text(kPlotLeft - 8, y.pixel(tick) + 4, "text-anchor='end'", text("{:.6g}", tick));
  }
  std::vector<std::pair<double, std::string>> ticks;
  for (const double tick : x.ticks()) ticks.emplace_back(tick, text("{:.0f}", tick));
  if (is_logarithmic) ticks = logarithmic_ticks(x.low(), x.high());
  for (const auto& [tick, label] : ticks) {
    svg += text("<path d='M{:.1f} {}v5' stroke='#888'/>\n", x.pixel(tick), kPlotBottom);
    svg += svg_text(x.pixel(tick), kPlotBottom + 19, "text-anchor='middle'", label);
  }
  return svg + text("<path d='M{} {}H{}' stroke='#888'/>\n", kPlotLeft, kPlotBottom, kPlotRight);
}

std::string draw_curve(const Curve& curve, const ChartAxis& x, const ChartAxis& y,
                       const char* color) {
  constexpr size_t kMostDots = 40;
  std::string path;
  std::string dots;
  bool is_joined = false;
  for (const Curve::Point& point : curve.points) {
    const bool continues = std::exchange(is_joined, is_drawable(point));
    if (!is_joined) continue;
    path += text("{}{:.1f} {:.1f}", continues ? "L" : "M", x.pixel(point.x), y.pixel(point.y));
    if (curve.points.size() <= kMostDots || !continues) {
      dots += text("<circle cx='{:.1f}' cy='{:.1f}' r='2.5' fill='{}'/>\n", x.pixel(point.x),
                   y.pixel(point.y), color);
    }
  }
  return text(
      "<path d='{}' fill='none' stroke='{}' stroke-width='1.8' stroke-linejoin='round'/>\n{}", path,
      color, dots);
}

/// Where the curves have a legend, that of the mark lies below the plot.
std::string draw_mark(const LineChart& chart, const LineChart::Mark& mark, const ChartAxis& x) {
  const bool has_legend =
      std::ranges::any_of(chart.curves, [](const Curve& curve) { return !curve.label.empty(); });
  const int left = has_legend ? kPlotRight - 130 : kPlotLeft;
  const int height = has_legend ? kPlotBottom + 33 : 42;
  return text(
             "<path d='M{:.1f} {}V{}M{} {}h16' stroke='{}' stroke-width='1.8' "
             "stroke-dasharray='5 3'/>\n",
             x.pixel(mark.x), kPlotTop, kPlotBottom, left, height,
             has_legend ? "#2e8b57" : kCurveColors[1]) +
         svg_text(left + 22, height + 4, "", mark.label);
}

std::string draw_chart(LineChart chart) {
  std::vector<double> xs;
  std::vector<double> ys;
  const auto place = [&](double& x) { xs.push_back(x = chart.is_logarithmic ? std::log10(x) : x); };
  if (chart.mark) place(chart.mark->x);
  for (Curve& curve : chart.curves) {
    for (Curve::Point& point : curve.points) {
      place(point.x);
      if (is_drawable(point)) ys.push_back(point.y);
    }
  }
  const ChartAxis x(xs, true, kPlotLeft, kPlotRight);
  const ChartAxis y(ys, false, kPlotBottom, kPlotTop);
  std::string svg = svg_text(kPlotLeft, 26, "font-size='15' font-weight='bold'", chart.title);
  svg += svg_text((kPlotLeft + kPlotRight) / 2.0, kPlotBottom + 37, "text-anchor='middle'",
                  chart.x_label);
  svg += draw_grid(x, y, chart.is_logarithmic);
  if (chart.mark) svg += draw_mark(chart, *chart.mark, x);
  int legend = kPlotLeft;
  for (size_t i = 0; i < chart.curves.size(); ++i) {
    const Curve& curve = chart.curves[i];
    if (curve.points.empty()) continue;
    const char* const color = kCurveColors[i % kCurveColors.size()];
    svg += draw_curve(curve, x, y, color);
    if (curve.label.empty()) continue;
    svg += text("<path d='M{} 42h16' stroke='{}' stroke-width='3'/>\n", legend, color);
    svg += svg_text(legend + 22, 46, "", text("{}: {:.4g}", curve.label, curve.points.back().y));
    legend += (kPlotRight - kPlotLeft) / count_of(chart.curves);
  }
  return svg;
}

}  // namespace

std::string draw_svg(const std::vector<LineChart>& charts) {
  const int count = std::max(count_of(charts), 1);
  const int columns = count > 4 ? 3 : std::min(count, 2);
  std::string svg;
  for (int i = 0; i < count_of(charts); ++i) {
    svg += text("<svg x='{}' y='{}' width='{}' height='{}'>\n{}</svg>\n", i % columns * kChartWidth,
                i / columns * kChartHeight, kChartWidth, kChartHeight, draw_chart(charts[i]));
  }
  return svg_document(columns * kChartWidth, ceil_div(count, columns) * kChartHeight, svg);
}

}  // namespace lockstep
