#pragma once

#include <chrono>

#include "convert.h"

// A call into the library. It runs without the GIL, prints to `sys.stdout`, and its warnings and
// errors become Python's.
namespace lockstep::python {

/// Once, as the module loads.
void connect_errors_and_warnings();

void run_without_gil(const std::function<void()>& work);

template <class Work>
auto without_gil(const Work& work) {
  std::optional<decltype(work())> result;
  run_without_gil([&] { result.emplace(work()); });
  return std::move(*result);
}

/// Inside such a call, lets Python run its signal handlers and show warnings. What they raise ends
/// the call.
class Attention : public Callback {
 public:
  void attend();

  bool needs_every_step() const override { return false; }
  void on_train_batch_end(const Steps& /*steps*/, const Logs& /*logs*/) override { attend(); }
  void on_test_batch_end(const Steps& /*steps*/, const Logs& /*logs*/) override { attend(); }
  void on_predict_batch_end(const Steps& /*steps*/, const Logs& /*logs*/) override { attend(); }

 private:
  std::chrono::steady_clock::time_point next_time_;
};

}  // namespace lockstep::python
