#include "core/fail.h"
#include "io/gcs/client.h"

// Resumable uploads. The object changes only when the last byte has come and the checksum holds.
namespace lockstep::gcs {
namespace {

/// The API asks for a multiple of 256 KiB.
constexpr size_t kUploadChunk = size_t{16} << 20;
constexpr int kMostDamagedUploads = 3;

/// Returns the session's URL, which lets anyone write the object and so is never shown. Empty if
/// the object has another generation, though the server may wait with that until the last byte.
std::string start_session(Client& client, const ObjectPath& path, uint64_t size,
                          const std::string& checksum, const std::string& generation = "") {
  require(!path.name.empty() && !path.name.ends_with('/'), "it is a folder");
  const std::string metadata = Config::object({{"crc32c", checksum}}).dump();
  const Response response = client.send(
      {.method = "POST",
       .url = text("/upload{}?uploadType=resumable&name={}{}", path.list_url(),
                   percent_encoded(path.name),
                   generation.empty() ? "" : "&ifGenerationMatch=" + percent_encoded(generation)),
       .headers = {"Content-Type: application/json; charset=UTF-8",
                   "X-Upload-Content-Type: application/octet-stream",
                   text("X-Upload-Content-Length: {}", size)},
       .body = metadata});
  require(response.status != 404, "there is no bucket {}", path.bucket);
  if (response.status == 412 && !generation.empty()) return "";
  if (!response.succeeded()) client.refuse(response);
  // Whatever host it names, data and tokens go to the one that we asked.
  const std::string location = response.header("location");
  const size_t start = location.find('/', location.starts_with('/') ? 0 : location.find("://") + 3);
  require(start != std::string::npos, "the server gave no address to upload to");
  return location.substr(start);
}

Request chunk_request(const std::string& session, std::string_view chunk, size_t offset,
                      size_t total) {
  const std::string range = chunk.empty() ? "*" : text("{}-{}", offset, offset + chunk.size() - 1);
  return {.method = "PUT",
          .url = session,
          .headers = {"Content-Type: application/octet-stream",
                      text("Content-Range: bytes {}/{}", range, total)},
          .body = chunk};
}

/// From a header such as "bytes=0-42", which is absent if nothing is stored.
size_t stored_bytes(const Response& response) {
  const std::string range = response.header("range");
  return range.empty() ? 0 : std::strtoull(range.c_str() + (range.find('-') + 1), nullptr, 10) + 1;
}

/// Returns the answer that ends the session, for better or worse.
Response send_chunks(Client& client, const std::string& session, const RandomFile& contents,
                     const Precondition& precondition) {
  std::string chunk;
  size_t stored = 0;
  size_t furthest = 0;
  // After a failure, an empty request asks the server how much it has.
  bool asks = false;
  for (Backoff backoff;;) {
    chunk.resize(std::min<uint64_t>(contents.size() - stored, asks ? 0 : kUploadChunk));
    contents.read_at(stored, chunk.data(), chunk.size());
    const bool ends_long_upload = stored > 0 && stored + chunk.size() == contents.size();
    if (ends_long_upload && precondition.confirm) precondition.confirm();
    Response response = client.send_once(chunk_request(session, chunk, stored, contents.size()));
    const bool is_incomplete = response.failure.empty() && response.status == 308;
    if (!is_incomplete && !response.is_transient) return response;
    if (is_incomplete) stored = std::min<uint64_t>(stored_bytes(response), contents.size());
    if (stored > furthest) {
      furthest = stored;
      backoff.note_progress();
    } else if (!(asks && is_incomplete) && !backoff.wait_after(response)) {
      return response;
    }
    asks = !is_incomplete;
  }
}

}  // namespace

bool upload_object(Client& client, const ObjectPath& path, const RandomFile& contents,
                   const Precondition& precondition) {
  const std::string checksum = encode_checksum(checksum_of(contents));
  std::string generation = precondition.generation;
  int damaged = 0;
  // It starts with the first failure, since an upload may take any time.
  std::optional<Backoff> backoff;
  while (true) {
    const std::string session = start_session(client, path, contents.size(), checksum, generation);
    if (session.empty()) return false;
    Response response = send_chunks(client, session, contents, precondition);
    if (response.status == 412 && !generation.empty()) return false;
    if (response.succeeded()) {
      const Config stored = response.body.empty() ? Config() : Config::parse(response.body);
      if (!stored["crc32c"].is_text() || stored["crc32c"].text() == checksum) return true;
      require(++damaged < kMostDamagedUploads,
              "it was damaged on its way: the object has another CRC32C");
      if (!generation.empty()) generation = text_field(stored, "generation");
      continue;
    }
    const size_t id = session.find("upload_id=");
    response.secrets.push_back(id == std::string::npos
                                   ? session
                                   : session.substr(id + 10, session.find('&', id) - id - 10));
    // What came had the wrong checksum.
    if (response.status == 400 && ++damaged < kMostDamagedUploads) continue;
    // The session is lost. That is also an answer to writing one object too often.
    const bool is_lost = contains(std::array{404, 409, 410}, response.status);
    if (!backoff) backoff.emplace();
    if (!is_lost || !backoff->wait_after(response)) client.refuse(response);
  }
}

void check_upload(Client& client, const ObjectPath& path) {
  // A session that is not cancelled expires, and leaves nothing.
  client.send_once({.method = "DELETE",
                    .url = start_session(client, path, 0, encode_checksum(0)),
                    .headers = {"Content-Length: 0"}});
}

}  // namespace lockstep::gcs
