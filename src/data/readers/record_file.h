#pragma once

#include "io/file.h"

namespace lockstep {

/// Whether these bytes start with a record's length and its checksum.
bool looks_like_tfrecord(std::string_view prefix);
bool looks_compressed(std::string_view prefix);
/// The bytes of a record between its length and its checksum. Throws if a checksum is wrong.
std::string_view record_content(std::string_view framed);

/// The records of a TFRecord file, which may be compressed with gzip or zlib.
class RecordFile {
 public:
  explicit RecordFile(const std::string& path);

  /// False at the end. Throws if a checksum is wrong.
  bool read(std::string& record);
  /// Reads only the length, where the file allows.
  bool skip();

  bool is_compressed() const { return is_compressed_; }
  /// Where the next record starts, if the file is not compressed.
  uint64_t offset() const { return file_->size() - stream_->most_remaining(); }

 private:
  bool read_length(uint64_t& length);

  std::shared_ptr<const RandomFile> file_;
  uint64_t longest_;
  bool is_compressed_;
  std::unique_ptr<ByteStream> stream_;
  std::string dropped_;
};

}  // namespace lockstep
