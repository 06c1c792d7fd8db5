#include "io/background_writer.h"

#include <chrono>
#include <thread>

#include "core/fail.h"
#include "io/file.h"

namespace lockstep {

void BackgroundWriter::write(const std::string& path, std::string contents) {
  if (is_local(path)) return write_file(path, contents);
  if (thread_.valid() && thread_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    finish();
  const std::scoped_lock lock(mutex_);
  if (!thread_.valid()) {
    waiting_.clear();
    is_finishing_ = false;
    thread_ = std::async(std::launch::async, [this] { write_until_finished(); });
  }
  waiting_[path] = std::move(contents);
  has_changed_.notify_one();
}

void BackgroundWriter::finish() {
  if (!thread_.valid()) return;
  {
    const std::scoped_lock lock(mutex_);
    is_finishing_ = true;
  }
  has_changed_.notify_one();
  thread_.get();
}

void BackgroundWriter::finish_or_warn() {
  try {
    finish();
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

void BackgroundWriter::write_until_finished() {
  for (auto next_round = std::chrono::steady_clock::now();;) {
    std::unique_lock lock(mutex_);
    has_changed_.wait(lock, [&] { return is_finishing_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    lock.unlock();
    std::this_thread::sleep_until(next_round);
    lock.lock();
    const std::map<std::string, std::string> files = std::exchange(waiting_, {});
    lock.unlock();
    for (const auto& [path, contents] : files) write_file(path, contents);
    next_round = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  }
}

}  // namespace lockstep
