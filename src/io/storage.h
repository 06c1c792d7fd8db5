#pragma once

#include "io/file.h"

namespace lockstep {

/// A kind of place that holds files. The functions of file.h say what each of these does.
class Storage {
 public:
  virtual ~Storage() = default;

  virtual std::unique_ptr<RandomFile> open(const std::string& path) = 0;
  virtual void write(const std::string& path, const RandomFile& contents) = 0;
  virtual void check_writable(const std::string& path) = 0;
  virtual bool exists(const std::string& path) = 0;
  virtual void remove(const std::string& path) = 0;
  /// The entries whose names start with `prefix`, in any order.
  virtual std::vector<FileEntry> list(const std::string& folder, const std::string& prefix) = 0;
};

/// A range of an open local file, or null if it cannot be mapped.
std::shared_ptr<const char> map_range(int descriptor, uint64_t offset, size_t size);

Storage& local_storage();
/// Reads the environment and the credentials on its first call.
Storage& cloud_storage();

}  // namespace lockstep
