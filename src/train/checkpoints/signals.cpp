#include "train/checkpoints/signals.h"

#include <atomic>
#include <csignal>
#include <mutex>

namespace lockstep {
namespace {

std::mutex catchers_mutex;
int catcher_count = 0;
bool signal_was_handled = false;
std::atomic<int> caught_signal = 0;
struct sigaction earlier_interrupt_action;
struct sigaction earlier_terminate_action;

// Launchers pass SIGTERM on, so one request often arrives twice.
void note_signal(int number) {
  if (caught_signal.exchange(number) != SIGINT || number != SIGINT) return;
  ::sigaction(SIGINT, &earlier_interrupt_action, nullptr);
  static_cast<void>(std::raise(SIGINT));
}

}  // namespace

SignalCatcher::SignalCatcher() {
  const std::scoped_lock lock(catchers_mutex);
  if (catcher_count++ > 0) return;
  signal_was_handled = false;
  struct sigaction action {};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGINT, &action, &earlier_interrupt_action);
  ::sigaction(SIGTERM, &action, &earlier_terminate_action);
}

SignalCatcher::~SignalCatcher() {
  const std::scoped_lock lock(catchers_mutex);
  if (--catcher_count > 0) return;
  ::sigaction(SIGINT, &earlier_interrupt_action, nullptr);
  ::sigaction(SIGTERM, &earlier_terminate_action, nullptr);
  const int number = caught_signal.exchange(0);
  if (number != 0 && !signal_was_handled) static_cast<void>(std::raise(number));
}

int SignalCatcher::caught() { return caught_signal; }

void SignalCatcher::mark_handled() {
  const std::scoped_lock lock(catchers_mutex);
  signal_was_handled = true;
}

}  // namespace lockstep
