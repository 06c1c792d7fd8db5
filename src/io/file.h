#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/numbers.h"
#include "lockstep/files.h"

// Every path here is local or starts with gs://.
namespace lockstep {

bool is_local(const std::string& path);
/// Does nothing if there is no such file.
void remove_file(const std::string& path);

struct FileEntry {
  std::string name;
  bool is_folder = false;
  uint64_t size = 0;
  /// The CRC-32C of the contents, where the storage knows it.
  std::optional<uint32_t> checksum{};
};

/// Sorted by name. Empty if there is no such folder.
std::vector<FileEntry> list_folder(const std::string& path);
/// Removes the unfinished files that killed writers left in a folder.
void remove_abandoned_writes(const std::string& folder);

/// The CRC-32C of each file's contents. A bucket knows them without a download.
std::vector<uint32_t> checksums_of(const std::vector<std::string>& paths);

// The errors of what follows leave out the path, which the reader of each format adds.

/// Bytes that any number of threads may read at any offset. In a bucket, each read is a request.
class RandomFile {
 public:
  virtual ~RandomFile() = default;

  virtual uint64_t size() const = 0;
  /// Reads of this size make the cost of each call small.
  virtual size_t best_read_size() const { return size_t{1} << 18; }
  /// Throws if the file ends first.
  void read_at(uint64_t offset, void* target, size_t size) const;
  /// A range of the file, mapped into memory if it is local, and else copied.
  virtual std::shared_ptr<const char> view(uint64_t offset, size_t size) const;
  virtual bool maps_views() const { return false; }

 protected:
  /// The range is within the file, and not empty.
  virtual void read_range(uint64_t offset, char* target, size_t size) const = 0;
};

/// Bytes that are read from start to end.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  /// The most that can still come. Readers check sizes against it before they allocate.
  virtual uint64_t most_remaining() const = 0;
  /// Returns how many bytes came, which is less than `size` only at the end.
  size_t read_up_to(void* target, size_t size);
  /// Throws if the stream ends first.
  void read(void* target, size_t size);
  std::string read_text(size_t size);

 protected:
  /// 0 at the end.
  virtual size_t read_some(void* target, size_t size) = 0;
};

/// The most that deflate can expand its input.
inline constexpr uint64_t kMostInflation = 1032;

std::unique_ptr<RandomFile> open_random(const std::string& path);
/// Buffered, and reads further ahead the longer it is read.
std::unique_ptr<ByteStream> stream_of(std::shared_ptr<const RandomFile> file, uint64_t offset = 0);
std::unique_ptr<ByteStream> open_file(const std::string& path, uint64_t offset = 0);
/// Inflates gzip, of one member or several, or zlib.
std::unique_ptr<ByteStream> inflated(std::unique_ptr<ByteStream> compressed);
/// Inflates the file if it is gzipped.
std::unique_ptr<ByteStream> open_maybe_gzipped(const std::string& path);
/// At most `size` bytes from the start of a file.
std::string read_prefix(const RandomFile& file, size_t size);
std::string read_prefix(const std::string& path, size_t size);

/// Room for bytes that are about to be read. Throws an Error if there is no memory for them.
std::string blank_bytes(size_t size);
/// Passes on the bytes from `offset` to the end, in pieces that take little memory.
void for_each_piece(const RandomFile& file, uint64_t offset,
                    const std::function<void(std::string_view)>& use);
/// The CRC-32C of the bytes from `offset` to the end.
uint32_t checksum_of(const RandomFile& file, uint64_t offset = 0);
/// Writes piece by piece. Its errors name the path.
void write_file(const std::string& path, const RandomFile& contents);

/// Reads the values of an array whose header has been read.
Array read_values(ByteStream& stream, const Shape& shape, DType dtype, bool big_endian);

}  // namespace lockstep
