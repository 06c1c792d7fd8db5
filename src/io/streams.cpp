#include <zlib.h>

#include <bit>

#include "core/fail.h"
#include "io/file.h"

namespace lockstep {
namespace {

class BufferedStream : public ByteStream {
 public:
  BufferedStream(std::shared_ptr<const RandomFile> file, uint64_t offset)
      : file_(std::move(file)), fetched_(std::min(offset, file_->size())) {}
  uint64_t most_remaining() const override { return file_->size() - fetched_ + unread_.size(); }

 private:
  size_t read_some(void* target, size_t size) override {
    if (unread_.empty() && size >= ahead_) return fetch(target, size);
    if (unread_.empty()) {
      buffer_.resize(std::min<uint64_t>(ahead_, most_remaining()));
      unread_ = {buffer_.data(), fetch(buffer_.data(), buffer_.size())};
    }
    const size_t count = unread_.copy(static_cast<char*>(target), size);
    unread_.remove_prefix(count);
    return count;
  }

  size_t fetch(void* target, size_t size) {
    size = std::min<uint64_t>(size, most_remaining());
    file_->read_at(fetched_, target, size);
    fetched_ += size;
    ahead_ = std::min(ahead_ * 4, file_->best_read_size());
    return size;
  }

  std::shared_ptr<const RandomFile> file_;
  uint64_t fetched_;
  size_t ahead_ = file_->best_read_size() / 16;
  std::string buffer_;
  std::string_view unread_;
};

class InflatingStream : public ByteStream {
 public:
  explicit InflatingStream(std::unique_ptr<ByteStream> compressed)
      : compressed_(std::move(compressed)),
        limit_(compressed_->most_remaining() * kMostInflation),
        input_(std::min<uint64_t>(compressed_->most_remaining(), 1 << 16)) {
    constexpr int kDetectHeader = 32;
    require(inflateInit2(&zlib_, MAX_WBITS + kDetectHeader) == Z_OK, "zlib could not be started");
  }
  ~InflatingStream() override { inflateEnd(&zlib_); }
  InflatingStream(const InflatingStream&) = delete;
  InflatingStream& operator=(const InflatingStream&) = delete;

  uint64_t most_remaining() const override { return limit_; }

 private:
  size_t read_some(void* target, size_t size) override {
    size = std::min<size_t>(size, INT32_MAX);
    zlib_.next_out = static_cast<Bytef*>(target);
    zlib_.avail_out = size;
    while (zlib_.avail_out == size) {
      if (zlib_.avail_in == 0) {
        zlib_.next_in = input_.data();
        zlib_.avail_in = compressed_->read_up_to(input_.data(), input_.size());
      }
      if (member_ended_ && zlib_.avail_in == 0) return 0;
      if (member_ended_) inflateReset(&zlib_);
      const int status = inflate(&zlib_, Z_NO_FLUSH);
      require(status != Z_BUF_ERROR, "its gzip data is cut short");
      require(status == Z_OK || status == Z_STREAM_END, "its gzip data is damaged");
      member_ended_ = status == Z_STREAM_END;
    }
    return size - zlib_.avail_out;
  }

  std::unique_ptr<ByteStream> compressed_;
  uint64_t limit_;
  std::vector<Bytef> input_;
  z_stream zlib_{};
  bool member_ended_ = false;
};

}  // namespace

size_t ByteStream::read_up_to(void* target, size_t size) {
  size_t done = 0;
  for (size_t count = 1; done < size && count > 0; done += count)
    count = read_some(static_cast<char*>(target) + done, size - done);
  return done;
}

void ByteStream::read(void* target, size_t size) {
  const size_t done = read_up_to(target, size);
  require(done == size, "it is cut short: {} more bytes were expected", size - done);
}

std::string ByteStream::read_text(size_t size) {
  require(size <= most_remaining(), "it is cut short: {} bytes were expected, but {} remain", size,
          most_remaining());
  std::string bytes = blank_bytes(size);
  read(bytes.data(), size);
  return bytes;
}

std::unique_ptr<ByteStream> stream_of(std::shared_ptr<const RandomFile> file, uint64_t offset) {
  return std::make_unique<BufferedStream>(std::move(file), offset);
}

std::unique_ptr<ByteStream> open_file(const std::string& path, uint64_t offset) {
  return stream_of(open_random(path), offset);
}

std::unique_ptr<ByteStream> inflated(std::unique_ptr<ByteStream> compressed) {
  return std::make_unique<InflatingStream>(std::move(compressed));
}

std::unique_ptr<ByteStream> open_maybe_gzipped(const std::string& path) {
  const std::shared_ptr<const RandomFile> file = open_random(path);
  return read_prefix(*file, 2) == "\x1f\x8b" ? inflated(stream_of(file)) : stream_of(file);
}

Array read_values(ByteStream& stream, const Shape& shape, DType dtype, bool big_endian) {
  const size_t width = size_of(dtype);
  // An empty array has no bytes to vouch for its other sizes.
  Shape filled = shape;
  std::replace(filled.begin(), filled.end(), 0, 1);
  require(shape.elements() > 0 || filled.elements() <= INT32_MAX, "its shape, {}, is too large",
          shape);
  require(static_cast<uint64_t>(shape.elements()) <= stream.most_remaining() / width,
          "it is cut short: too few bytes remain for {} values of shape {}", dtype, shape);
  Array array = Array::uninitialized(shape, dtype);
  stream.read(array.bytes(), array.byte_size());
  if (big_endian != (std::endian::native == std::endian::big) && width > 1) {
    for (size_t i = 0; i < array.byte_size(); i += width)
      std::reverse(array.bytes() + i, array.bytes() + i + width);
  }
  return array;
}

}  // namespace lockstep
