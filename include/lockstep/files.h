#pragma once

#include <string>
#include <string_view>

#include "lockstep/group.h"

// A path is local, or names an object in Cloud Storage as gs://BUCKET/NAME.
namespace lockstep {

/// Reads NumPy's `.npy`, of any numeric dtype, byte order and memory order.
Array load_npy(const std::string& path);
/// Reads NumPy's `.npz`, compressed or not. The members have the names of the arrays.
Arrays load_npz(const std::string& path);
/// Reads an IDX file, such as MNIST's, gzipped or not.
Array load_idx(const std::string& path);
std::string read_file(const std::string& path);
/// At most `size` bytes.
std::string read_file_start(const std::string& path, std::size_t size);

/// False for a folder.
bool file_exists(const std::string& path);
/// The files that match, sorted. As in a shell, `*`, `?` and `[a-z]` may stand in any part of the
/// path, and match neither a slash nor a leading dot.
std::vector<std::string> match_files(const std::string& glob);

// Every write creates its folder, and replaces the file whole or not at all.
void save_npy(const std::string& path, const Array& array);
/// The arrays need names.
void save_npz(const std::string& path, const Arrays& arrays);
void write_file(const std::string& path, std::string_view contents);

/// Throws now if a write to `path` would be refused later. Creates its folder.
void check_writable(const std::string& path);

}  // namespace lockstep
