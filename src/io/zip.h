#pragma once

#include <vector>

#include "io/file.h"

struct zip;

namespace lockstep {

bool looks_like_zip(std::string_view prefix);

class ZipReader {
 public:
  explicit ZipReader(const std::string& path);

  std::vector<std::string> names() const;
  /// The stream throws if the entry's checksum is wrong. It must not outlive the reader.
  std::unique_ptr<ByteStream> open(const std::string& name) const;
  std::string read(const std::string& name) const;

 private:
  uint64_t file_size_;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
};

/// An archive of (name, contents), stored without compression. Its bytes depend on them alone.
std::string make_zip(const std::vector<std::pair<std::string, std::string>>& entries);

}  // namespace lockstep
