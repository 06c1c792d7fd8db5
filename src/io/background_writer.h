#pragma once

#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <string>

namespace lockstep {

/// Writes files that are replaced again and again, such as logs. An object in a bucket takes only
/// about one write a second, so a thread sends the newest contents at that pace. A local file is
/// written at once.
class BackgroundWriter {
 public:
  /// Waits as `finish` does, but only warns.
  ~BackgroundWriter() { finish_or_warn(); }

  /// Throws if an earlier write has failed.
  void write(const std::string& path, std::string contents);
  /// Waits until all is written. Throws if a write has failed.
  void finish();
  void finish_or_warn();

 private:
  void write_until_finished();

  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::map<std::string, std::string> waiting_;
  bool is_finishing_ = false;
  std::future<void> thread_;
};

}  // namespace lockstep
