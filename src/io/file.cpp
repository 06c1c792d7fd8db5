#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <atomic>
#include <bit>
#include <filesystem>

#include "core/fail.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::string system_error_text() { return std::generic_category().message(errno); }

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags)
      : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    if (number_ < 0) fail("{}", system_error_text());
  }
  ~Descriptor() { ::close(number_); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number() const { return number_; }

 private:
  int number_;
};

class FileStream : public ByteStream {
 public:
  explicit FileStream(const std::string& path) : file_(path, O_RDONLY | O_NONBLOCK) {
    struct stat status {};
    ::fstat(file_.number(), &status);
    require(S_ISREG(status.st_mode), "it is {}",
            S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
    remaining_ = status.st_size;
  }
  uint64_t most_remaining() const override { return remaining_; }

 private:
  size_t read_some(void* target, size_t size) override {
    const ssize_t count = ::read(file_.number(), target, size);
    if (count < 0) fail("{}", system_error_text());
    remaining_ -= std::min<uint64_t>(count, remaining_);
    return count;
  }

  Descriptor file_;
  uint64_t remaining_ = 0;
};

class GzipStream : public ByteStream {
 public:
  explicit GzipStream(const std::string& path)
      : limit_(FileStream(path).most_remaining() * kMostInflation),
        file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) fail("{}", system_error_text());
  }
  uint64_t most_remaining() const override { return limit_; }

 private:
  size_t read_some(void* target, size_t size) override {
    const int count = gzread(file_.get(), target, std::min<size_t>(size, INT32_MAX));
    require(count >= 0, "its gzip data is damaged");
    return count;
  }

  uint64_t limit_;
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
};

/// A new file beside a target, which is removed unless it replaces that target.
class PendingFile {
 public:
  explicit PendingFile(const std::string& path)
      : target_(prepare(path)),
        temporary_(name_beside(target_)),
        file_(temporary_, O_WRONLY | O_CREAT | O_TRUNC) {}
  ~PendingFile() { ::unlink(temporary_.c_str()); }
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  void commit(std::string_view contents) {
    while (!contents.empty()) {
      const ssize_t count = ::write(file_.number(), contents.data(), contents.size());
      if (count < 0 && errno != EINTR) fail("{}", system_error_text());
      contents.remove_prefix(std::max<ssize_t>(count, 0));
    }
    if (::fsync(file_.number()) != 0 || ::rename(temporary_.c_str(), target_.c_str()) != 0)
      fail("{}", system_error_text());
    ::fsync(Descriptor(target_.parent_path(), O_RDONLY | O_DIRECTORY).number());
  }

 private:
  static fs::path prepare(const std::string& path) {
    require(!path.empty(), "the path is empty");
    require(path.find("://") == std::string::npos, "only local paths are supported");
    std::error_code error;
    // Through a link to the file itself, so that the link survives.
    fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
    if (!error) fs::create_directories(target.parent_path(), error);
    if (error) fail("its folder cannot be made: {}", error.message());
    const fs::file_status status = fs::status(target, error);
    require(target.has_filename() && !fs::is_directory(status), "it is a folder");
    require(!fs::exists(status) || fs::is_regular_file(status), "it is not a regular file");
    return target;
  }
  static fs::path name_beside(const fs::path& target) {
    static std::atomic<int> serial = 0;
    return target.parent_path() / text(".lockstep-{}-{}.partial", ::getpid(), ++serial);
  }

  fs::path target_;
  fs::path temporary_;
  Descriptor file_;
};

}  // namespace

void ByteStream::read(void* target, size_t size) {
  for (size_t done = 0; done < size;) {
    const size_t count = read_some(static_cast<char*>(target) + done, size - done);
    require(count > 0, "it is cut short: {} more bytes were expected", size - done);
    done += count;
  }
}

std::string ByteStream::read_text(size_t size) {
  require(size <= most_remaining(), "it is cut short: {} bytes were expected, but {} remain", size,
          most_remaining());
  std::string bytes(size, '\0');
  read(bytes.data(), size);
  return bytes;
}

std::unique_ptr<ByteStream> open_file(const std::string& path) {
  return std::make_unique<FileStream>(path);
}

std::unique_ptr<ByteStream> open_maybe_gzipped(const std::string& path) {
  if (read_prefix(path, 2) == "\x1f\x8b") return std::make_unique<GzipStream>(path);
  return open_file(path);
}

std::string read_prefix(const std::string& path, size_t size) {
  FileStream file(path);
  return file.read_text(std::min<uint64_t>(size, file.most_remaining()));
}

Array read_values(ByteStream& stream, const Shape& shape, DType dtype, bool big_endian) {
  const size_t width = size_of(dtype);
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

void write_file(const std::string& path, std::string_view contents) {
  with_context("cannot write " + path, [&] { PendingFile(path).commit(contents); });
}

void check_writable(const std::string& path) {
  with_context("cannot write " + path, [&] { const PendingFile probe(path); });
}

}  // namespace lockstep
