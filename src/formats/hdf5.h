#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "core/numbers.h"

namespace lockstep {

bool looks_like_hdf5(std::string_view prefix);

/// An HDF5 file in memory. Paths have no leading slash. The library is not thread-safe, so a file
/// holds a lock on it for as long as it lives.
class Hdf5File {
 public:
  /// A new, empty file.
  Hdf5File();
  /// Opens these bytes. Links to other files, and data stored outside, are never followed.
  explicit Hdf5File(std::string_view image);
  ~Hdf5File();
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;

  bool has(const std::string& path) const { return stored_paths_.contains(path); }
  /// The names directly below a group; none if there is no such group.
  std::vector<std::string> children(const std::string& group) const;
  /// As float64 if it is that, as int32 if it holds integers, else as float32.
  Array read(const std::string& path) const;
  bool has_attribute(const std::string& group, const std::string& name) const;
  /// The strings of an attribute; none if it is empty or absent.
  std::vector<std::string> read_texts(const std::string& group, const std::string& name) const;
  /// The first of them, or "".
  std::string read_text(const std::string& group, const std::string& name) const;

  /// These make the groups on their path.
  void add_group(const std::string& path);
  void write(const std::string& path, const Array& array);
  void write_texts(const std::string& group, const std::string& name,
                   const std::vector<std::string>& texts);
  void write_text(const std::string& group, const std::string& name, const std::string& value);
  std::string image() const;

 private:
  std::string spelling_of(const std::string& group) const;

  std::unique_lock<std::recursive_mutex> lock_;
  int64_t file_ = -1;
  size_t image_size_ = 0;
  /// From each path to its spelling in the file, where Keras on Windows put backslashes.
  std::map<std::string, std::string> stored_paths_;
};

}  // namespace lockstep
