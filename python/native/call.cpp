#include "call.h"

#include <iostream>
#include <mutex>
#include <utility>

namespace lockstep::python {
namespace {

nb::object reporting(const char* name) {
  return nb::module_::import_("lockstep.errors").attr(name);
}

// The library also warns on its own threads and in destructors, where Python must not be entered.
// So warnings wait here.
std::mutex warnings_mutex;
std::vector<std::string> waiting_warnings;

void show_warnings() {
  std::unique_lock lock(warnings_mutex);
  const std::vector<std::string> messages = std::exchange(waiting_warnings, {});
  lock.unlock();
  for (const std::string& message : messages) reporting("_warn")(from_text(message));
}

thread_local int calls_on_this_thread = 0;
/// What Python raised while printing. A stream would swallow it.
thread_local std::exception_ptr printing_error;

void raise_what_waits() {
  if (printing_error) std::rethrow_exception(std::exchange(printing_error, nullptr));
  show_warnings();
}

/// Stands in for the buffer of std::cout while calls run, since a notebook shows only `sys.stdout`.
/// What other libraries print on other threads passes through.
class PythonOutput : public std::streambuf {
 public:
  void enter() {
    ++calls_on_this_thread;
    if (calls_++ == 0) original_ = std::cout.rdbuf(this);
  }
  void leave() {
    --calls_on_this_thread;
    if (--calls_ == 0) std::cout.rdbuf(original_);
  }

 private:
  std::streamsize xsputn(const char* text, std::streamsize size) override {
    if (calls_on_this_thread == 0) return original_->sputn(text, size);
    const nb::gil_scoped_acquire gil;
    try {
      nb::module_::import_("builtins")
          .attr("print")(from_text({text, text + size}), nb::arg("end") = "",
                         nb::arg("flush") = true);
    } catch (const nb::python_error&) {
      printing_error = std::current_exception();
    }
    return size;
  }
  int_type overflow(int_type code) override {
    const char letter = traits_type::to_char_type(code);
    if (code != traits_type::eof()) xsputn(&letter, 1);
    return traits_type::not_eof(code);
  }
  int sync() override { return calls_on_this_thread == 0 ? original_->pubsync() : 0; }

  std::streambuf* original_ = nullptr;
  int calls_ = 0;
};

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](const nb::object& error) {
    PyErr_SetObject(error.type().ptr(), error.ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Interrupted& stop) {
    raise(reporting("_interruption")(from_text(stop.what()), stop.signal()));
  } catch (const Error& error) {
    raise(reporting("_error")(from_text(error.what())));
  }
}

}  // namespace

void connect_errors_and_warnings() {
  nb::register_exception_translator(translate);
  set_warning_handler([](const std::string& message) {
    const std::scoped_lock lock(warnings_mutex);
    waiting_warnings.push_back(message);
  });
}

void run_without_gil(const std::function<void()>& work) {
  // Never destroyed: a daemon thread may still be in a call when the process ends.
  static auto* const output = new PythonOutput;
  std::exception_ptr error;
  output->enter();
  {
    const nb::gil_scoped_release released;
    try {
      work();
    } catch (const std::exception&) {
      error = std::current_exception();
    }
  }
  output->leave();
  raise_what_waits();
  if (error) std::rethrow_exception(error);
}

void Attention::attend() {
  // Taking the GIL from a busy thread takes milliseconds.
  constexpr std::chrono::milliseconds kPeriod(100);
  if (std::chrono::steady_clock::now() < next_time_) return;
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  raise_what_waits();
  next_time_ = std::chrono::steady_clock::now() + kPeriod;
}

}  // namespace lockstep::python
