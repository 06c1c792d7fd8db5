#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/numbers.h"
#include "lockstep/files.h"

namespace lockstep {

/// Bytes that are read from start to end.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  /// The most that can still come. Readers check sizes against it before they allocate.
  virtual uint64_t most_remaining() const = 0;
  /// Throws if the stream ends first.
  void read(void* target, size_t size);
  std::string read_text(size_t size);

 protected:
  /// 0 at the end.
  virtual size_t read_some(void* target, size_t size) = 0;
};

/// The most that deflate can expand its input.
inline constexpr uint64_t kMostInflation = 1032;

std::unique_ptr<ByteStream> open_file(const std::string& path);
/// Inflates the file if it is gzipped.
std::unique_ptr<ByteStream> open_maybe_gzipped(const std::string& path);
/// At most `size` bytes from the start of a file.
std::string read_prefix(const std::string& path, size_t size);

/// Reads the values of an array whose header has been read.
Array read_values(ByteStream& stream, const Shape& shape, DType dtype, bool big_endian);

}  // namespace lockstep
