// What test_hosts.py runs under mpirun: `host_scenarios NAME [DEVICE]`.
// Each host prints one line.

#include <csignal>
#include <iostream>

#include "backend/cpu/threads/placement.h"
#include "backend/hosts.h"
#include "core/fail.h"
#include "lockstep/lockstep.h"

namespace lockstep {
namespace {

/// Its one weight ends as the sum of all inputs that it was trained on.
Model adding_model(const Strategy& strategy) {
  Sequential model(
      {Input({1}), Dense({.units = 1, .use_bias = false, .kernel_initializer = "zeros"})});
  model.compile({.optimizer = SGD({.learning_rate = 1.0}),
                 .loss = Loss([](const Tensor&, const Tensor& p) { return -p; }, "sum"),
                 .steps_per_execution = 2,
                 .strategy = strategy});
  return model;
}

/// Each row is another power of two, so their sum shows how often each was used.
Dataset powers_of_two(int first, int count) {
  std::vector<float> values;
  for (int i = first; i < first + count; ++i) values.push_back(static_cast<float>(1 << i));
  return Dataset::from_arrays(Array(values, {count, 1}), Array::zeros({count}));
}

struct AtStep : Callback {
  std::function<void()> action;
  void on_train_batch_end(const Steps& steps, const Logs& /*logs*/) override {
    if (steps.total == 4 && action) action();
  }
};

std::string run_collectives() {
  const std::shared_ptr<Hosts> hosts = join_hosts(60);
  const int host = hosts->index();
  const auto summed = [&](auto value, DType dtype) {
    hosts->all_reduce(&value, 1, dtype, 60);
    return value;
  };
  std::string gathered(hosts->count(), '?');
  gathered[host] = static_cast<char>('a' + host);
  hosts->all_gather(gathered.data(), 1, 60);
  std::string sent;
  for (int to = 0; to < hosts->count(); ++to) sent += text("{}{}", host, to);
  std::string got(sent.size(), '?');
  hosts->all_to_all(sent.data(), got.data(), 2, 60);
  const std::string sums[] = {text("{}", summed(0.5F + host, DType::Float32)),
                              text("{}", summed(0.5 + host, DType::Float64)),
                              text("{}", summed(1 + host, DType::Int32)),
                              text("{}", summed(int64_t{1} << 31, DType::Int64))};
  return text("sums {} gathered {} got {}", join(sums, " "), gathered, got);
}

/// Acts before the call that would end at step 5.
struct BeforeStep : Callback {
  std::function<void()> action;
  void on_train_batch_begin(const Steps& steps) override {
    if (steps.total >= 5) action();
  }
};

struct EveryThirdStep : Callback {
  int64_t step_period() const override { return 3; }
};

/// The programs that a host runs for each further call to the device, the step's own included.
std::string count_programs_per_call(const Strategy& strategy) {
  std::vector<double> counts;
  for (const bool is_per_host : {false, true}) {
    const auto programs_for = [&](int64_t calls) {
      const Dataset data =
          Dataset::from_arrays(Array::zeros({4 * calls, 1}), Array::zeros({4 * calls})).batch(2);
      FitOptions options{.verbose = 0};
      options.model_dir = text("run-{}-{}", is_per_host, calls);
      const int64_t before = strategy.statistics().executions;
      adding_model(strategy).fit(is_per_host ? data.per_host() : data, options);
      return static_cast<double>(strategy.statistics().executions - before);
    };
    counts.push_back((programs_for(13) - programs_for(3)) / 10);
  }
  return join(counts, " ");
}

std::string run_scenario(const std::string& name, const Strategy& strategy) {
  const int host = strategy.host_index();
  if (name == "collectives") return run_collectives();
  if (name == "store") {
    const std::shared_ptr<Hosts> hosts = join_hosts(60);
    hosts->put(std::to_string(host), std::string(100'000 + host, 'x'));
    return text("{} {}", hosts->get(std::to_string(1 - host), 60).value_or("").size(),
                hosts->get("absent", 0).has_value());
  }
  if (name == "calls") return count_programs_per_call(strategy);
  if (name == "cores") return std::to_string(cpu::allowed_processors().size());
  Model model = adding_model(strategy);
  Dataset data = powers_of_two(0, 20).batch(2);
  AtStep trouble;
  int rows_read = 0;
  if (name == "shards" || name == "unmarked" || name == "tuned")
    data = powers_of_two(10 * host, std::array{10, 6, 0}.at(host)).batch(2);
  if (name == "shards" || name == "tuned") data = data.per_host();
  if (name == "tuned") {
    const std::string report = tune(model, data, {.trial_steps = 20}).report();
    require(report.find("each of 16 rows") != std::string::npos, "{}", report);
  }
  if (name == "reads")
    data = powers_of_two(0, 20).map([&](const Element& row) { return ++rows_read, row; }).batch(4);
  if (name == "stop" && host == 1) trouble.action = [&] { model.stop_training(); };
  if (name == "die" && host == 1) trouble.action = [] { raise(SIGKILL); };
  if (name == "freeze" && host == 1) trouble.action = [] { raise(SIGSTOP); };
  std::vector<CallbackRef> callbacks = {trouble};
  BeforeStep early;
  early.action = [&] { model.stop_training(); };
  if (name == "stop_early" && host == 1) callbacks.emplace_back(early);
  if (name == "uneven" && host == 1) callbacks.emplace_back(EveryThirdStep());
  const History history = model.fit(data, {.callbacks = callbacks, .verbose = 0});
  return text("steps {} sum {} read {}", history.steps, model.get_weights()[0].item(), rows_read);
}

}  // namespace
}  // namespace lockstep

int main(int count, char** words) try {
  const std::string name = words[1];
  const auto strategy = lockstep::Strategy::on(count > 2 ? words[2] : "cpu",
                                               {.timeout_seconds = name == "freeze" ? 3.0 : 120.0});
  std::cout << lockstep::run_scenario(name, strategy) + "\n" << std::flush;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
