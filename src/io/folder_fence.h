#pragma once

#include <memory>
#include <mutex>

#include "io/storage.h"

namespace lockstep {

/// Gives a folder to one job at a time where there are no locks, as in a bucket.
///
/// Nobody can tell a killed job from a slow one, so a new job does not wait. With its first write
/// it puts its own mark in the folder. Every write looks at the mark after it has noted the file's
/// generation, and holds only if that is still the same. So a job that was displaced never replaces
/// or removes what its successor wrote, however long it was stalled.
class FolderFence {
 public:
  /// From now on, this process's writes below `guarded` go through the fence. Null if it has one
  /// there already. The mark is kept in `folder`, beside the files that a new job goes on from.
  static std::shared_ptr<FolderFence> raise(const std::string& folder, const std::string& guarded);
  /// Null unless the path is guarded.
  static std::shared_ptr<FolderFence> around(const std::string& path);

  FolderFence(std::string folder, std::string guarded);
  /// If the job was displaced, its writes stay refused until it raises a new fence there.
  void lower();

  // Both throw if another job has the folder.
  void write(const std::string& path, const RandomFile& contents);
  void remove(const std::string& path);

 private:
  struct Mark {
    std::string generation;
    /// Absent if there is no mark.
    std::optional<uint32_t> checksum;
  };

  Mark read_mark() const;
  bool has_files() const;
  bool claim(const Mark& found);
  void confirm();
  void change(const std::string& path, const std::function<bool(const Precondition&)>& attempt);

  std::string folder_;
  std::string guarded_;
  std::string mark_path_ = folder_ + "/.writer";
  /// The mark that was there at the start, and then our own.
  std::optional<uint32_t> expected_ = read_mark().checksum;
  bool had_files_ = has_files();
  std::mutex mutex_;
  bool has_claimed_ = false;
  bool is_displaced_ = false;
  /// Guarded by the mutex of the list of fences.
  bool is_lowered_ = false;
};

}  // namespace lockstep
