#pragma once

#include <vector>

#include "io/joined_file.h"

struct zip;

namespace lockstep {

bool looks_like_zip(std::string_view prefix);

class ZipReader {
 public:
  /// Refuses an archive whose entries overlap, or would expand too far.
  explicit ZipReader(std::shared_ptr<const RandomFile> file);
  ~ZipReader();
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;

  const std::vector<std::string>& names() const { return names_; }
  uint64_t file_size() const;
  /// The stream throws if the entry's checksum is wrong. It must not outlive the reader.
  std::unique_ptr<ByteStream> open(const std::string& name) const;
  std::string read(const std::string& name) const;
  /// An entry whose checksum holds, to be read in any order: in place if it is stored in a local
  /// file, and else from a scratch copy. It may outlive the reader.
  SharedFile open_whole(const std::string& name) const;

  class Source;

 private:
  std::unique_ptr<Source> source_;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::vector<std::string> names_;
};

/// An archive of (name, contents), stored without compression. Its bytes depend on them alone.
/// Each is read once now, for its checksum.
SharedFile zip_of(const std::vector<std::pair<std::string, SharedFile>>& entries);
/// The same, in memory.
std::string make_zip(const std::vector<std::pair<std::string, std::string>>& entries);

}  // namespace lockstep
