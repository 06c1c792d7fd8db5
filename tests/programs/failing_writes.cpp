// Preloaded into a program, it makes one of its writes to files fail: number FAIL_AT, counted
// from 1. Syncs and renames count too. A write is half done first, as on a disk that fills up.

#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <string_view>

extern "C" long syscall(long number, ...) noexcept;

namespace {

bool is_the_one() {
  static std::atomic<long> calls = 0;
  const char* const chosen = std::getenv("FAIL_AT");
  if (chosen == nullptr || ++calls != std::strtol(chosen, nullptr, 10)) return false;
  constexpr std::string_view kNote = "[injected]\n";
  syscall(SYS_write, 2, kNote.data(), kNote.size());
  return true;
}

bool is_named_file(int descriptor) {
  struct stat status {};
  return descriptor > 2 && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
         status.st_nlink > 0;
}

int fail_with(int error) {
  errno = error;
  return -1;
}

}  // namespace

// The system's headers give these parameters reserved names.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t write(int descriptor, const void* bytes, size_t size) {
  if (!is_named_file(descriptor) || !is_the_one())
    return syscall(SYS_write, descriptor, bytes, size);
  syscall(SYS_write, descriptor, bytes, size / 2);
  return fail_with(ENOSPC);
}

extern "C" int fsync(int descriptor) {
  if (is_named_file(descriptor) && is_the_one()) return fail_with(EIO);
  return static_cast<int>(syscall(SYS_fsync, descriptor));
}

extern "C" int rename(const char* from, const char* to) noexcept {
  constexpr int kCurrentFolder = -100;
  if (is_the_one()) return fail_with(EIO);
  return static_cast<int>(syscall(SYS_renameat2, kCurrentFolder, from, kCurrentFolder, to, 0));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
