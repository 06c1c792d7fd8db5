#include "core/fail.h"
#include "lockstep/config.h"
#include "runtime/state.h"

namespace lockstep {
namespace {

using Total = KernelTimes::Total;

std::string profile_table(const KernelTimes& times, const std::string& title,
                          const std::function<std::string(const Total&)>& label_of) {
  std::map<std::string, Total> groups;
  double all_seconds = 1e-12;
  size_t width = title.size();
  for (const auto& [number, total] : times.totals) {
    const std::string label = label_of(total);
    groups[label].seconds += total.seconds;
    groups[label].flops += total.flops;
    all_seconds += total.seconds;
    width = std::max(width, label.size());
  }
  std::vector<std::pair<std::string, Total>> rows(groups.begin(), groups.end());
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto& row) { return row.second.seconds; });
  Total all{.layer = {}, .kernel = {}, .seconds = all_seconds};
  for (const auto& row : rows) all.flops += row.second.flops;
  rows.emplace_back("all", all);

  std::string table =
      text("{:<{}}  {:>10}  {:>6}  {:>8}\n", title, width, "ms a step", "share", "GFLOP/s");
  for (const auto& [label, total] : rows) {
    table += text("{:<{}}  {:>10.4f}  {:>5.1f}%  {:>8}\n", label, width,
                  1e3 * total.seconds / static_cast<double>(std::max<int64_t>(times.steps, 1)),
                  100 * total.seconds / all_seconds,
                  total.flops > 0 ? text("{:.1f}", total.flops / total.seconds / 1e9) : "");
  }
  return table;
}

std::string layer_of(const Total& total) {
  return total.layer.empty() ? "(no layer)" : total.layer;
}

/// In the JSON format of Chrome's traces.
std::string profile_trace(const KernelTimes& times) {
  std::map<int64_t, std::string> labels;
  for (const auto& [number, total] : times.totals) {
    labels[number] = text(R"("name": {}, "args": {{"layer": {}, "configuration": {}}})",
                          Config(total.kernel).dump(), Config(total.layer).dump(),
                          Config(total.configuration).dump());
  }
  std::vector<std::string> events;
  for (const KernelTimes::Span& span : times.spans) {
    events.push_back(text(R"({{"ph": "X", "pid": 1, "tid": {}, "ts": {:.3f}, "dur": {:.3f}, {}}})",
                          span.thread + 1, 1e6 * span.start, 1e6 * span.seconds,
                          labels[span.kernel]));
  }
  return "{\"traceEvents\": [\n" + join(events, ",\n") + "\n]}\n";
}

}  // namespace

Profile Strategy::profile() const {
  const KernelTimes times = state()->device->kernel_times();
  const auto kernel_of = [](const Total& total) { return total.kernel; };
  const auto both_of = [](const Total& total) { return layer_of(total) + ": " + total.kernel; };
  return {profile_table(times, "Layer and kernel", both_of) + "\n" +
              profile_table(times, "Layer", layer_of) + "\n" +
              profile_table(times, "Kernel", kernel_of),
          profile_trace(times)};
}

}  // namespace lockstep
