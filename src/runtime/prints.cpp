#include "runtime/prints.h"

#include <iostream>
#include <map>

#include "lockstep/ops.h"
#include "runtime/step_context.h"

namespace lockstep {

/// The first values of one call of `print`, when each came, and how many came.
struct Prints::Site {
  std::string label;
  std::array<Tensor, 3> kept{};
};

void Prints::add(const std::string& label, const Tensor& value,
                 const std::function<void()>& settle) {
  constexpr int64_t kMostValues = 100;
  constexpr int64_t kMostElements = 1 << 22;
  const int64_t fitting = kMostElements / std::max<int64_t>(value.shape().elements(), 1);
  // One more takes what comes when they are full.
  const int64_t room = (Trace::in_body() ? std::clamp<int64_t>(fitting, 1, kMostValues) : 1) + 1;
  const auto site = std::make_shared<Site>(Site{label});
  // A lazy gradient may write these later and on another thread, so they look for their owner.
  const auto cell_of = [&](int part, const Type& type) {
    const auto read = [site, part, type] {
      return site->kept[part].defined() ? site->kept[part] : zeros(type.shape, type.dtype);
    };
    const auto write = [site, part](const Tensor& fresh) {
      auto& reached = StepContext::current().prints.reached_;
      if (!contains(reached, site)) reached.push_back(site);
      site->kept[part] = fresh;
    };
    return Cell{&site->kept[part], read, write, settle};
  };
  const auto read_clock = [] {
    const Tensor& clock = StepContext::current().prints.clock_;
    return clock.defined() ? clock : zeros({}, DType::Int32);
  };
  const Cell clock{&clock_, read_clock,
                   [](const Tensor& now) { StepContext::current().prints.clock_ = now; }};
  const Cell count = cell_of(2, {DType::Int32, {}});
  const Tensor place = minimum(Trace::read(count), room - 1);
  const TensorList items = {stop_gradient(value), Trace::read(clock)};
  for (int part = 0; part < count_of(items); ++part) {
    const Cell all = cell_of(part, {items[part].dtype(), Shape{room} + items[part].shape()});
    Trace::write(all,
                 emit(Op::DynamicUpdate, {Trace::read(all), expand_dims(items[part], 0), place},
                      BlockSpec{{0}, {1}}));
  }
  Trace::write(count, Trace::read(count) + 1);
  Trace::write(clock, Trace::read(clock) + 1);
}

std::pair<std::vector<std::string>, TensorList> Prints::take() {
  std::pair<std::vector<std::string>, TensorList> taken;
  for (const std::shared_ptr<Site>& site : std::exchange(reached_, {})) {
    taken.first.push_back(site->label);
    append(taken.second, std::exchange(site->kept, {}));
  }
  clock_ = {};
  return taken;
}

void write_prints(const std::vector<std::string>& labels, const std::vector<Array>& values) {
  std::map<double, std::string> lines;
  for (size_t i = 0; i < labels.size(); ++i) {
    const Array& times = values[3 * i + 1];
    const auto count = static_cast<int64_t>(values[3 * i + 2].item());
    const int64_t shown = std::min(count, times.size() - 1);
    for (int64_t k = 0; k < shown; ++k) {
      const Array value = values[3 * i].row(k);
      lines[times.row(k).item()] =
          text("{}:{}{}\n", labels[i], value.shape().rank() > 1 ? "\n" : " ", value);
    }
    if (count > shown)
      lines[times.row(shown).item()] = text("{}: and {} more\n", labels[i], count - shown);
  }
  for (const auto& [time, line] : lines) std::cout << line;
  std::cout.flush();
}

}  // namespace lockstep
