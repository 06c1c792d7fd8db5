#include <algorithm>
#include <cmath>

#include "core/fail.h"

#include "formats/line_charts.h"
#include "lockstep/callbacks.h"
#include "lockstep/files.h"
#include "train/callbacks/scalars.h"
#include "train/model_state.h"

namespace lockstep {

struct PlotCurves::Charts {
  std::vector<LineChart> all;

  LineChart& named(const std::string& title) {
    const auto found = std::ranges::find(all, title, &LineChart::title);
    if (found != all.end()) return *found;
    return all.emplace_back(LineChart{title, "epoch", {{"training"}, {"validation"}}});
  }

  /// Null unless the log has a point.
  const Curve* curve_of(const std::string& log) const {
    const bool is_validation = log.starts_with("val_");
    const auto found = std::ranges::find(all, log.substr(is_validation ? 4 : 0), &LineChart::title);
    const Curve* const curve = found == all.end() ? nullptr : &found->curves[is_validation ? 1 : 0];
    return curve == nullptr || curve->points.empty() ? nullptr : curve;
  }
};

PlotCurves::PlotCurves(std::string filename, PlotCurvesOptions options)
    : filename_(std::move(filename)), options_(std::move(options)) {
  require(options_.mode == "auto" || options_.mode == "min" || options_.mode == "max",
          "the mode must be auto, min or max; got \"{}\"", options_.mode);
}

void PlotCurves::draw() const {
  const Curve* scores = charts_->curve_of(options_.monitor);
  const bool maximizes =
      scores != nullptr && (options_.mode == "auto" ? should_maximize(model(), options_.monitor)
                                                    : options_.mode == "max");
  if (scores == nullptr) scores = charts_->curve_of("loss");
  std::optional<Curve::Point> best;
  for (const Curve::Point& point :
       scores != nullptr ? scores->points : std::vector<Curve::Point>()) {
    if (!std::isnan(point.y) && (!best || (maximizes ? point.y > best->y : point.y < best->y)))
      best = point;
  }
  for (LineChart& chart : charts_->all) {
    if (best) chart.mark = LineChart::Mark{best->x, text("best epoch: {:.0f}", best->x)};
  }
  state_of(model()).log_writer.write(filename_, draw_svg(charts_->all));
}

void PlotCurves::on_train_begin() {
  if (run().is_chief) check_writable(filename_);
  charts_ = std::make_shared<Charts>();
}

void PlotCurves::on_epoch_end(int epoch, Logs& logs) {
  if (!run().is_chief) return;
  for (const auto& [name, is_validation, value] : scalars_of(logs))
    charts_->named(name).curves[is_validation ? 1 : 0].points.push_back({epoch + 1.0, value});
  draw();
}

void PlotCurves::on_checkpoint(Checkpoint& checkpoint) {
  std::vector<std::string> titles;
  for (const LineChart& chart : charts_->all) titles.push_back(chart.title);
  checkpoint.keep("titles", titles);
  for (const std::string& title : titles) {
    for (Curve& curve : charts_->named(title).curves) {
      Array points =
          Array::copy_of(curve.points.data(), DType::Float64, {std::ssize(curve.points), 2});
      checkpoint.part(title).keep(curve.label, points);
      const std::vector<double> numbers = points.to_vector<double>();
      curve.points.clear();
      for (size_t i = 0; i + 1 < numbers.size(); i += 2)
        curve.points.push_back({numbers[i], numbers[i + 1]});
    }
  }
  if (checkpoint.is_restoring() && run().is_chief && !titles.empty()) draw();
}

}  // namespace lockstep
