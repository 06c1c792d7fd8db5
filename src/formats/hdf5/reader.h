#pragma once

#include <map>
#include <string>
#include <vector>

#include "io/joined_file.h"

namespace lockstep {

bool looks_like_hdf5(std::string_view prefix);

/// The arrays and text attributes of an HDF5 file. Paths have no leading slash.
///
/// The HDF5 library crashes or hangs on some damaged files, so only a child process gives it the
/// bytes. Links, data in other files and filter plugins are never followed.
class Hdf5File {
 public:
  Hdf5File() = default;
  /// `stored_size` is that of the file that held this one, which bounds what it may expand to.
  Hdf5File(const SharedFile& file, uint64_t stored_size) { add_shard(file, stored_size); }

  /// Adds the contents of another file.
  void add_shard(const SharedFile& file, uint64_t stored_size);

  bool has(const std::string& path) const { return objects_.contains(path); }
  /// As float64 if it is that, as int32 if it holds integers, else as float32.
  LazyArray find(const std::string& path) const;
  Array read(const std::string& path) const { return find(path).load(); }
  bool has_attribute(const std::string& group, const std::string& name) const;
  /// The strings of an attribute; none if it is empty or absent.
  std::vector<std::string> read_texts(const std::string& group, const std::string& name) const;
  /// The first of them, or "".
  std::string read_text(const std::string& group, const std::string& name) const;

 private:
  struct Attribute {
    std::vector<std::string_view> texts;
    std::string_view problem;
  };
  struct Object {
    std::string_view problem = "it is not an array";
    DType dtype = DType::Float32;
    Shape shape;
    /// From the first value on.
    SharedFile values;
    std::map<std::string_view, Attribute> attributes;
  };

  void read_listing(std::string_view listing, const SharedFile& file);
  void count_read(uint64_t bytes) const;

  /// The objects refer to their texts.
  std::vector<std::shared_ptr<const std::string>> listings_;
  std::map<std::string, Object> objects_;
  /// A list of names can ask for one array any number of times.
  mutable uint64_t bytes_left_ = 0;
};

}  // namespace lockstep
