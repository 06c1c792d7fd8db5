#include <algorithm>

#include "formats/line_charts.h"
#include "lockstep/callbacks.h"
#include "lockstep/files.h"
#include "train/callbacks/scalars.h"

namespace lockstep {

struct PlotCurves::Charts {
  std::vector<LineChart> all;

  LineChart& named(const std::string& title) {
    const auto found = std::ranges::find(all, title, &LineChart::title);
    if (found != all.end()) return *found;
    return all.emplace_back(LineChart{title, "epoch", {{"training"}, {"validation"}}});
  }
};

PlotCurves::PlotCurves(std::string filename) : filename_(std::move(filename)) {}

void PlotCurves::on_train_begin() {
  if (run().is_chief) check_writable(filename_);
  charts_ = std::make_shared<Charts>();
}

void PlotCurves::on_epoch_end(int epoch, Logs& logs) {
  if (!run().is_chief) return;
  for (const auto& [name, is_validation, value] : scalars_of(logs))
    charts_->named(name).curves[is_validation ? 1 : 0].points.push_back({epoch + 1.0, value});
  write_file(filename_, draw_svg(charts_->all));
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
  if (checkpoint.is_restoring() && run().is_chief && !titles.empty())
    write_file(filename_, draw_svg(charts_->all));
}

}  // namespace lockstep
