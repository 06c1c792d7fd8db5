#include "io/gcs/client.h"

#include <charconv>

#include "core/environment.h"
#include "core/fail.h"
#include "io/gcs/libraries.h"

namespace lockstep::gcs {
namespace {

std::string root_url(std::string emulator) {
  if (emulator.empty()) return "https://storage.googleapis.com";
  if (emulator.find("://") == std::string::npos) emulator = "http://" + emulator;
  require(emulator.starts_with("http://") || emulator.starts_with("https://"),
          "STORAGE_EMULATOR_HOST must be like http://localhost:9023, got {}", emulator);
  return emulator.substr(0, emulator.find('/', emulator.find("://") + 3));
}

}  // namespace

ObjectPath::ObjectPath(const std::string& path) {
  const std::string rest = path.substr(path.find("://") + 3);
  bucket = rest.substr(0, rest.find('/'));
  require(
      bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos &&
          bucket.find_first_not_of("-_.") == 0,
      "\"{}\" is not the name of a bucket; a path is gs://BUCKET/NAME", bucket);
  for (const char letter : rest.substr(bucket.size())) {
    if (letter != '/' || !(name.empty() || name.ends_with('/'))) name += letter;
  }
  require(name.size() <= 1024 && name.find_first_of("\r\n") == std::string::npos && name != "." &&
              name != "..",
          "the name of an object has at most 1024 bytes and no line break, and is not . or ..");
}

std::string ObjectPath::url() const { return list_url() + "/" + percent_encoded(name); }

Client::Client()
    : emulator_(environment_value("STORAGE_EMULATOR_HOST")),
      root_(root_url(emulator_)),
      tokens_(!emulator_.empty()) {}

Response Client::send_once(const Request& request) {
  for (bool renewed = false;; renewed = true) {
    Request full = request;
    full.url = root_ + request.url;
    full.bypasses_proxy = !emulator_.empty();
    const std::string token = tokens_.authorize(full);
    Response response = gcs::send_once(full);
    if (response.status == 401 && !token.empty() && !renewed) {
      tokens_.forget(token);
      continue;
    }
    if (!response.succeeded()) response.secrets.push_back(token);
    return response;
  }
}

Response Client::send(const Request& request) {
  return patiently([&] { return send_once(request); });
}

void Client::refuse(const Response& response) const {
  if (response.is_transient) fail("{} kept failing: {}", root_, response.describe());
  if (response.status == 403 && tokens_.uses_metadata_server()) {
    fail(
        "access is denied: {}. The machine's account needs the role Storage Object User, and a VM "
        "needs the scope storage-rw or cloud-platform too: by default it may only read",
        response.describe());
  }
  if (response.status == 401 || response.status == 403)
    fail("access is denied: {}", response.describe());
  fail("{} answered: {}", root_, response.describe());
}

std::string encode_checksum(uint32_t crc) {
  std::string bytes;
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(crc >> shift);
  return base64(bytes);
}

std::optional<uint32_t> checksum_of_object(const Config& metadata) {
  const Config& given = metadata["crc32c"];
  std::array<unsigned char, 6> bytes{};
  if (!given.is_text() || given.text().size() != 8 ||
      metadata["contentEncoding"] == Config("gzip") ||
      crypto().decode_base64(bytes.data(),
                             reinterpret_cast<const unsigned char*>(given.text().data()), 8) < 0)
    return std::nullopt;
  uint32_t crc = 0;
  for (int i = 0; i < 4; ++i) crc = (crc << 8U) | bytes[i];
  return crc;
}

uint64_t size_of_object(const Config& metadata) {
  const std::string digits =
      metadata["size"].is_text() ? metadata["size"].text() : metadata["size"].dump();
  uint64_t size = 0;
  require(std::from_chars(digits.data(), digits.data() + digits.size(), size).ec == std::errc(),
          "the server gave an object the size {}", metadata["size"]);
  return size;
}

}  // namespace lockstep::gcs
