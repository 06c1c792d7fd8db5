#include <cmath>

#include "core/fail.h"
#include "formats/line_charts.h"
#include "lockstep/fields.h"
#include "train/tuner/experiments.h"

// A Tuning as text, JSON and charts.
namespace lockstep {
namespace {

constexpr double kMebibyte = 1 << 20;

Config finite_or_null(std::optional<double> value) {
  return value && std::isfinite(*value) ? Config(*value) : Config();
}

Config rate_losses(const std::vector<Tuning::RateLoss>& points) {
  Config list = Config::list();
  for (const auto& [rate, loss] : points)
    list.push_back(Config::object({{"learning_rate", rate}, {"loss", finite_or_null(loss)}}));
  return list;
}

std::string bullet_list(std::string_view heading, const std::vector<std::string>& sentences) {
  return sentences.empty() ? "" : text("\n{}\n- {}\n", heading, join(sentences, "\n- "));
}

std::string noise_text(std::optional<double> scale) {
  return scale ? text("{:.0f} rows", *scale) : "not measured";
}

LineChart rate_chart(const std::string& title, const std::vector<Tuning::RateLoss>& points) {
  LineChart chart{title, "learning rate", {{""}}, true};
  for (const auto& [rate, loss] : points) chart.curves[0].points.push_back({rate, loss});
  return chart;
}

}  // namespace

std::string Tuning::report() const {
  std::string lines =
      text("{:>8}{:>12}{:>12}{:>16}\n", "batch", "ms a step", "rows/s", "MiB a replica");
  for (const Speed& speed : speeds) {
    lines +=
        text("{:>8}{:>12.3f}{:>12.0f}{:>16.2f}\n", speed.batch_size, 1e3 * speed.seconds_per_step,
             speed.rows_per_second, static_cast<double>(speed.memory_bytes) / kMebibyte);
  }
  lines += text("\nGradient noise scale: {} at the start, {} after some training\n",
                noise_text(initial_noise_scale), noise_text(noise_scale));
  if (!range_test.empty()) {
    const RateLoss lowest = std::ranges::min(range_test, {}, &RateLoss::loss);
    lines += text(
        "Learning-rate range test: the loss went from {:.4g} to its lowest, {:.4g}, at {:.2g}\n",
        range_test.front().loss, lowest.loss, lowest.learning_rate);
  }
  for (const auto& [rate, loss] : trials) {
    lines += text("Trial at {:.2g}: {}\n", rate,
                  std::isfinite(loss) ? text("loss {:.4g}", loss) : "diverged");
  }
  return lines +
         text(
             "\nRecommended: batch size {}, learning rate {:g}, {} warm-up steps, "
             "steps_per_execution {}\n",
             batch_size, learning_rate, warmup_steps, steps_per_execution) +
         bullet_list("Reasons", reasons) + bullet_list("Caveats", caveats);
}

std::string Tuning::to_json() const {
  Config table = Config::list();
  for (const Speed& speed : speeds) {
    table.push_back(Config::object({{"batch_size", speed.batch_size},
                                    {"seconds_per_step", speed.seconds_per_step},
                                    {"rows_per_second", speed.rows_per_second},
                                    {"memory_bytes", speed.memory_bytes}}));
  }
  return Config::object({{"batch_size", batch_size},
                         {"learning_rate", learning_rate},
                         {"warmup_steps", warmup_steps},
                         {"steps_per_execution", steps_per_execution},
                         {"reasons", detail::encode(reasons)},
                         {"caveats", detail::encode(caveats)},
                         {"speeds", table},
                         {"initial_noise_scale", finite_or_null(initial_noise_scale)},
                         {"noise_scale", finite_or_null(noise_scale)},
                         {"trial_batch_size", trial_batch_size},
                         {"range_test", rate_losses(range_test)},
                         {"trials", rate_losses(trials)},
                         {"seconds", seconds}})
      .dump();
}

std::string Tuning::to_svg() const {
  const auto by_batch = [&](const std::string& title, const auto& value_of) {
    LineChart chart{title, "global batch", {{""}}, true};
    for (const Speed& speed : speeds)
      chart.curves[0].points.push_back({static_cast<double>(speed.batch_size), value_of(speed)});
    chart.mark = {static_cast<double>(batch_size), text("advice: {}", batch_size)};
    return chart;
  };
  std::vector<LineChart> charts = {
      by_batch("Rows a second", [](const Speed& speed) { return speed.rows_per_second; }),
      by_batch("Memory of a replica, MiB", [](const Speed& speed) {
        return static_cast<double>(speed.memory_bytes) / kMebibyte;
      })};
  if (noise_scale) {
    const auto time_of = [&](const Speed& speed) {
      return tuner::relative_time(speed, *noise_scale);
    };
    const double least = time_of(std::ranges::min(speeds, {}, time_of));
    charts.push_back(by_batch("Expected time to train, over the least",
                              [&](const Speed& speed) { return time_of(speed) / least; }));
    charts.back().x_label += text(", for a measured noise scale of {:.0f}", *noise_scale);
  }
  for (const auto& [title, points] : {std::pair("Loss in the range test", &range_test),
                                      std::pair("Loss after each trial", &trials)}) {
    if (points->empty()) continue;
    LineChart& chart = charts.emplace_back(rate_chart(title, *points));
    chart.x_label += text(", with a batch of {}", trial_batch_size);
    if (learning_rate > 0)
      chart.mark = {learning_rate,
                    text("advice for a batch of {}: {:g}", batch_size, learning_rate)};
  }
  return draw_svg(charts);
}

}  // namespace lockstep
