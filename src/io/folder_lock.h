#pragma once

#include <memory>
#include <string>

namespace lockstep {

class FolderFence;

/// Keeps other jobs out of a folder, until it is destroyed or its process dies. In a bucket, or on
/// a file system without locks, the job that started last takes over instead, and the other's
/// writes throw.
class FolderLock {
 public:
  /// Throws if another job holds `folder`. `guarded` is that or one around it, with all of the
  /// job's files.
  FolderLock(const std::string& folder, const std::string& guarded);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_ = -1;
  std::shared_ptr<FolderFence> fence_;
};

}  // namespace lockstep
