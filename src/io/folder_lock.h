#pragma once

#include <string>

namespace lockstep {

/// Keeps other jobs out of a folder, until it is destroyed or its process dies. In a bucket, or on
/// a file system without locks, the job that started last takes the folder over instead.
class FolderLock {
 public:
  /// Throws if another job holds the folder.
  explicit FolderLock(const std::string& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

  /// Call it before each write. Throws if another job has written since this one started.
  void confirm();

 private:
  std::string read_writer() const;

  std::string folder_;
  int descriptor_ = -1;
  bool is_locked_ = false;
  /// Without a lock: the mark of the job that wrote last, and whether that is this one.
  std::string writer_;
  bool is_writer_ = false;
};

}  // namespace lockstep
