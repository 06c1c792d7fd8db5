#include "io/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>
#include <system_error>
#include <thread>

#include "core/fail.h"
#include "io/folder_fence.h"

namespace lockstep {
namespace {

/// Returns 0 or the error number. It waits a little, since the ranks of a job outlive a killed
/// launcher by a second or so.
int take_folder_lock(int descriptor) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(3);
  while (::flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    const int error = errno;
    if (error != EWOULDBLOCK || std::chrono::steady_clock::now() > deadline) return error;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return 0;
}

}  // namespace

FolderLock::FolderLock(const std::string& folder, const std::string& guarded) {
  const std::string path = folder + "/.lock";
  check_writable(path);
  int error = ENOLCK;
  if (is_local(folder)) {
    descriptor_ = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    require(descriptor_ >= 0, "cannot write {}: {}", path, std::generic_category().message(errno));
    error = take_folder_lock(descriptor_);
    if (error == 0) return;
    ::close(std::exchange(descriptor_, -1));
  }
  if (error != EWOULDBLOCK) fence_ = FolderFence::raise(folder, guarded);
  require(fence_ != nullptr,
          "{} is in use by another job that is still running; stop that one, or use another folder",
          folder);
}

FolderLock::~FolderLock() {
  if (fence_) fence_->lower();
  if (descriptor_ >= 0) ::close(descriptor_);
}

}  // namespace lockstep
