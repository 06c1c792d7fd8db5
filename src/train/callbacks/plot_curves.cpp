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

}  // namespace lockstep
