#include "formats/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "core/fail.h"
#include "io/file.h"

namespace lockstep {
namespace {

uint64_t mapped_bytes() {
  std::array<char, 32> pages{};
  const int file = ::open("/proc/self/statm", O_RDONLY);
  if (::read(file, pages.data(), pages.size() - 1) <= 0) return 0;
  return std::strtoull(pages.data(), nullptr, 10) * ::getpagesize();
}

/// Leaves `output` as the only open file, with the number 0.
void confine_child(const ChildLimits& limits, int output) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The program's handlers would print a backtrace. Ctrl-C is for the parent to answer.
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM}) {
    std::signal(number, SIG_DFL);
    sigdelset(&blocked, number);
  }
  ::sigprocmask(SIG_SETMASK, &blocked, nullptr);
  // For a child that waits forever, and so uses no processor time.
  ::alarm(60 * limits.seconds);

  const auto limit = [](auto resource, rlim_t most) {
    const rlimit both{most, most};
    ::setrlimit(resource, &both);
  };
  if (const uint64_t mapped = mapped_bytes()) limit(RLIMIT_AS, mapped + limits.memory);
  ::prctl(PR_SET_DUMPABLE, 0);
  limit(RLIMIT_CORE, 0);
  limit(RLIMIT_CPU, limits.seconds);
  ::dup2(output, 0);
  if (::syscall(SYS_close_range, 1, ~0U, 0) != 0) {
    for (int file = 1; file < FD_SETSIZE; ++file) ::close(file);
  }
  limit(RLIMIT_NOFILE, 0);
}

/// `move` is read or write.
template <class Move, class Byte>
bool move_all(Move move, int file, Byte* bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = move(file, bytes + done, size - done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(count, 0);
  }
  return true;
}

[[noreturn]] void serve_as_child(const std::function<std::string()>& work) {
  try {
    const std::string result = work();
    const uint64_t size = result.size();
    move_all(::write, 0, reinterpret_cast<const char*>(&size), sizeof(size));
    move_all(::write, 0, result.data(), size);
  } catch (...) {
    ::_exit(1);
  }
  ::_exit(0);
}

struct RunningChild {
  pid_t id;
  int output;

  ~RunningChild() {
    ::close(output);
    while (id > 0 && ::waitpid(id, nullptr, 0) < 0 && errno == EINTR) continue;
  }
};

}  // namespace

std::optional<std::string> run_in_child(const ChildLimits& limits,
                                        const std::function<std::string()>& work) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    fail("no pipe could be made to read it: {}", std::generic_category().message(errno));
  const RunningChild child{::fork(), ends[0]};
  if (child.id == 0) {
    confine_child(limits, ends[1]);
    serve_as_child(work);
  }
  const int fork_error = errno;
  ::close(ends[1]);
  if (child.id < 0)
    fail("no process could be started to read it: {}", std::generic_category().message(fork_error));

  // A whole result shows success. The exit status is lost to a program that ignores SIGCHLD.
  uint64_t size = 0;
  if (!move_all(::read, child.output, reinterpret_cast<char*>(&size), sizeof(size)) ||
      size > limits.memory)
    return std::nullopt;
  std::string result = blank_bytes(size);
  if (!move_all(::read, child.output, result.data(), size)) return std::nullopt;
  return result;
}

}  // namespace lockstep
