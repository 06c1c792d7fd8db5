#pragma once

#include "io/file.h"

namespace lockstep {

struct FileVersion {
  bool exists = false;
  /// Changes with each write, and is "0" while there is no file. Empty if the storage keeps none.
  std::string generation{};
  /// The CRC-32C of the contents, where the storage knows it.
  std::optional<uint32_t> checksum{};
};

struct Precondition {
  /// What the file must still have. Empty for any.
  std::string generation{};
  /// May throw, to call off a long write just before it takes effect.
  std::function<void()> confirm{};
};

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

  virtual FileVersion version_of(const std::string& path) { return {exists(path)}; }
  // These two return false, and change nothing, if the file has another generation.
  virtual bool write_if(const std::string& path, const RandomFile& contents,
                        const Precondition& /*precondition*/) {
    write(path, contents);
    return true;
  }
  virtual bool remove_if(const std::string& path, const Precondition& /*precondition*/) {
    remove(path);
    return true;
  }
};

/// A range of an open local file, or null if it cannot be mapped.
std::shared_ptr<const char> map_range(int descriptor, uint64_t offset, size_t size);

Storage& storage_of(const std::string& path);
Storage& local_storage();
/// Reads the environment and the credentials on its first call.
Storage& cloud_storage();

}  // namespace lockstep
