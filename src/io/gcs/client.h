#pragma once

#include "io/gcs/tokens.h"
#include "io/storage.h"

// Cloud Storage's JSON API.
namespace lockstep::gcs {

struct ObjectPath {
  /// Throws unless Cloud Storage allows both names. Slashes in a row count as one.
  explicit ObjectPath(const std::string& path);

  /// Of the bucket's objects, and of this one, below the API's root.
  std::string list_url() const { return "/storage/v1/b/" + bucket + "/o"; }
  std::string url() const;

  std::string bucket;
  /// Empty for the bucket itself.
  std::string name;
};

class Client {
 public:
  Client();

  /// The request's URL starts after the host. A refused token is replaced once.
  Response send_once(const Request& request);
  /// Sends again while the answer is transient, and returns the last.
  Response send(const Request& request);
  [[noreturn]] void refuse(const Response& response) const;

 private:
  std::string emulator_;
  std::string root_;
  TokenCache tokens_;
};

/// As the API writes a CRC-32C.
std::string encode_checksum(uint32_t crc);
/// That of the bytes which a read gives, unless the metadata lacks it.
std::optional<uint32_t> checksum_of_object(const Config& metadata);
/// The API writes sizes as text.
uint64_t size_of_object(const Config& metadata);

std::unique_ptr<RandomFile> open_object(Client& client, const ObjectPath& path);
/// False if the precondition does not hold.
bool upload_object(Client& client, const ObjectPath& path, const RandomFile& contents,
                   const Precondition& precondition);
/// Starts an upload and cancels it.
void check_upload(Client& client, const ObjectPath& path);

}  // namespace lockstep::gcs
