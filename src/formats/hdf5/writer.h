#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "core/numbers.h"

namespace lockstep {

/// Makes an HDF5 file in memory. Paths have no leading slash, and their groups are made as needed.
/// It holds a lock on the library for as long as it lives.
class Hdf5Writer {
 public:
  Hdf5Writer();
  ~Hdf5Writer();
  Hdf5Writer(const Hdf5Writer&) = delete;
  Hdf5Writer& operator=(const Hdf5Writer&) = delete;

  bool has(const std::string& path) const { return paths_.contains(path); }
  void add_group(const std::string& path);
  void write(const std::string& path, const Array& array);
  void write_texts(const std::string& group, const std::string& name,
                   const std::vector<std::string>& texts);
  void write_text(const std::string& group, const std::string& name, const std::string& value);
  std::string image() const;

 private:
  std::unique_lock<std::recursive_mutex> lock_;
  int64_t file_ = -1;
  std::set<std::string> paths_;
};

}  // namespace lockstep
