#pragma once

#include <string>

namespace lockstep {

/// Keeps other jobs out of a local folder, until it is destroyed or its process dies. A bucket has
/// no such lock.
class FolderLock {
 public:
  /// Throws if another job holds the folder.
  explicit FolderLock(const std::string& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_ = -1;
};

}  // namespace lockstep
