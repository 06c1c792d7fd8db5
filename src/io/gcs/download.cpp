#include "core/fail.h"
#include "io/crc32c.h"
#include "io/gcs/client.h"
#include "io/limits.h"

namespace lockstep::gcs {
namespace {

/// Up to this size, an object is fetched whole when it is opened.
constexpr uint64_t kSmallObject = uint64_t{1} << 20;

struct Replaced : Error {
  Replaced() : Error("it was replaced or removed while it was read") {}
};

/// One generation of an object. The API has a checksum only for the whole, so it is compared once
/// the reads have covered the object from start to end.
class RemoteFile : public RandomFile {
 public:
  RemoteFile(Client& client, const ObjectPath& path, const Config& metadata)
      : client_(client),
        url_(path.url() + "?alt=media"),
        size_(size_of_object(metadata)),
        checksum_(metadata["crc32c"]),
        is_gzip_encoded_(metadata["contentEncoding"] == Config("gzip")) {
    if (metadata["generation"].is_text())
      url_ += "&generation=" + percent_encoded(metadata["generation"].text());
  }

  uint64_t size() const override { return size_; }
  size_t best_read_size() const override { return size_t{8} << 20; }
  bool is_gzip_encoded() const { return is_gzip_encoded_; }

 private:
  void read_range(uint64_t offset, char* target, size_t size) const override {
    // Only a read of the whole can be repeated: earlier parts are in use by now.
    for (int attempts = size == size_ ? 3 : 1; attempts > 0; --attempts) {
      fetch(offset, {target, size});
      if (checksum_holds(offset, {target, size})) return;
    }
    fail("it was damaged on its way: the bytes do not have the object's CRC32C");
  }

  void fetch(uint64_t offset, std::span<char> target) const {
    for (Backoff backoff; !target.empty();) {
      const std::string range = text("{}-{}", offset, offset + target.size() - 1);
      Request request{.url = url_, .headers = {"Range: bytes=" + range}, .target = target};
      // Otherwise the server inflates it, and ignores the range.
      if (is_gzip_encoded_) request.headers.emplace_back("Accept-Encoding: gzip");
      const Response response = client_.send_once(request);
      if (response.status == 404 || response.status == 416) throw Replaced();
      require(response.status != 200 || offset == 0, "the server does not serve ranges of bytes");
      if (response.status == 206 &&
          response.header("content-range") != text("bytes {}/{}", range, size_))
        throw Replaced();
      if (!response.succeeded() && !response.is_transient) client_.refuse(response);
      offset += response.received;
      target = target.subspan(response.received);
      if (response.received > 0) {
        backoff.note_progress();
      } else if (!backoff.wait_after(response)) {
        client_.refuse(response);
      }
    }
  }

  bool checksum_holds(uint64_t offset, std::string_view bytes) const {
    const std::scoped_lock lock(mutex_);
    if (bytes.size() == size_) summed_ = crc_ = 0;
    if (!checksum_.is_text() || offset > summed_ || offset + bytes.size() <= summed_) return true;
    crc_ = crc32c(bytes.substr(summed_ - offset), crc_);
    summed_ = offset + bytes.size();
    if (summed_ < size_) return true;
    summed_ = 0;
    return encode_checksum(std::exchange(crc_, 0)) == checksum_.text();
  }

  Client& client_;
  std::string url_;
  uint64_t size_;
  Config checksum_;
  bool is_gzip_encoded_;
  mutable std::mutex mutex_;
  mutable uint64_t summed_ = 0;
  mutable uint32_t crc_ = 0;
};

class FetchedFile : public RandomFile {
 public:
  explicit FetchedFile(std::string bytes) : bytes_(std::move(bytes)) {}
  uint64_t size() const override { return bytes_.size(); }

 private:
  void read_range(uint64_t offset, char* target, size_t size) const override {
    bytes_.copy(target, size, offset);
  }

  std::string bytes_;
};

std::string inflate_whole(const std::shared_ptr<const RandomFile>& file) {
  const auto stream = inflated(stream_of(file));
  std::string bytes;
  std::string piece(size_t{1} << 16, '\0');
  while (const size_t count = stream->read_up_to(piece.data(), piece.size())) {
    require(bytes.size() + count <= most_expanded(file->size()),
            "its {} bytes expand past the limit of {}", file->size(), most_expanded(file->size()));
    bytes.append(piece, 0, count);
  }
  return bytes;
}

Config metadata_of(Client& client, const ObjectPath& path) {
  const Response response = client.send({.url = path.url()});
  require(response.status != 404, "No such file or bucket");
  if (!response.succeeded()) client.refuse(response);
  return Config::parse(response.body);
}

std::unique_ptr<RandomFile> open_generation(Client& client, const ObjectPath& path,
                                            const Config& metadata) {
  auto file = std::make_unique<RemoteFile>(client, path, metadata);
  if (file->is_gzip_encoded()) return std::make_unique<FetchedFile>(inflate_whole(std::move(file)));
  if (file->size() > kSmallObject) return file;
  return std::make_unique<FetchedFile>(read_prefix(*file, SIZE_MAX));
}

}  // namespace

std::unique_ptr<RandomFile> open_object(Client& client, const ObjectPath& path) {
  require(!path.name.empty() && !path.name.ends_with('/'), "it is a folder, not a file");
  const Config metadata = metadata_of(client, path);
  try {
    return open_generation(client, path, metadata);
  } catch (const Replaced&) {
    // Nothing has been passed on yet, so the newer one will do. A running job's log is such a file.
    return open_generation(client, path, metadata_of(client, path));
  }
}

}  // namespace lockstep::gcs
