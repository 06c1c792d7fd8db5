#include "io/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>
#include <random>
#include <system_error>
#include <thread>

#include "core/fail.h"
#include "io/file.h"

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

FolderLock::FolderLock(const std::string& folder) : folder_(folder) {
  const std::string path = folder + "/.lock";
  check_writable(path);
  if (!is_local(folder)) {
    writer_ = read_writer();
    return;
  }
  descriptor_ = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  require(descriptor_ >= 0, "cannot write {}: {}", path, std::generic_category().message(errno));
  const int error = take_folder_lock(descriptor_);
  if (error == EWOULDBLOCK) {
    ::close(descriptor_);
    fail("{} is in use by another job that is still running; stop that one, or use another folder",
         folder);
  }
  is_locked_ = error == 0;
  if (!is_locked_) writer_ = read_writer();
}

std::string FolderLock::read_writer() const {
  const std::string path = folder_ + "/.writer";
  return file_exists(path) ? read_file(path) : "";
}

void FolderLock::confirm() {
  if (is_locked_) return;
  require(read_writer() == writer_,
          "another job has written to {} since this one started; give each job a folder of its own",
          folder_);
  if (is_writer_) return;
  std::random_device random;
  const std::string mark = text("{:08x}{:08x}\n", random(), random());
  write_file(folder_ + "/.writer", mark);
  writer_ = mark;
  is_writer_ = true;
}

FolderLock::~FolderLock() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

}  // namespace lockstep
