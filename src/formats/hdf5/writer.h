#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "formats/hdf5/sparse_image.h"
#include "io/joined_file.h"

namespace lockstep {

/// Lays out an HDF5 file. Paths have no leading slash, and their groups are made as needed.
/// It holds a lock on the library until it is finished.
class Hdf5Writer {
 public:
  Hdf5Writer();
  ~Hdf5Writer();
  Hdf5Writer(const Hdf5Writer&) = delete;
  Hdf5Writer& operator=(const Hdf5Writer&) = delete;

  bool has(const std::string& path) const { return paths_.contains(path); }
  void add_group(const std::string& path);
  void write(const std::string& path, const LazyArray& array);
  void write_texts(const std::string& group, const std::string& name,
                   const std::vector<std::string>& texts);
  void write_text(const std::string& group, const std::string& name, const std::string& value);
  /// The file, which loads each array as it is read. Nothing can be added after this.
  SharedFile finish();
  /// The same, in memory.
  std::string image() { return read_prefix(*finish(), SIZE_MAX); }

 private:
  std::unique_lock<std::recursive_mutex> lock_;
  std::shared_ptr<SparseImage> layout_ = std::make_shared<SparseImage>();
  int64_t file_ = -1;
  /// By their offsets.
  std::map<uint64_t, LazyArray> arrays_;
  std::set<std::string> paths_;
};

}  // namespace lockstep
