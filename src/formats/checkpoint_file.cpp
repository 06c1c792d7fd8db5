#include "formats/checkpoint_file.h"

#include <bit>
#include <cstring>

#include "core/fail.h"
#include "io/crc32c.h"
#include "lockstep/fields.h"

namespace lockstep {
namespace {

static_assert(std::endian::native == std::endian::little, "checkpoints are little-endian");

constexpr std::string_view kCheckpointMagic = "LOCKSTEP";

/// Every version starts with this, so that a newer file is never taken for a damaged one.
struct CheckpointEnvelope {
  std::array<char, 8> magic;
  /// Of all the bytes after it.
  uint32_t checksum;
  uint32_t version;
  uint64_t file_size;
  uint64_t json_size;
};

constexpr size_t kChecksumEnd = offsetof(CheckpointEnvelope, version);

CheckpointEnvelope envelope_of(std::string_view bytes) {
  CheckpointEnvelope envelope{};
  require(bytes.size() >= sizeof(envelope), "it is cut short, to {} bytes", bytes.size());
  std::memcpy(&envelope, bytes.data(), sizeof(envelope));
  return envelope;
}

Array take_stored_array(const Config& description, std::string_view& bytes) {
  const DType dtype = parse_dtype(description.at(0).text());
  const auto shape = detail::decode<Shape>(description.at(1));
  require(static_cast<uint64_t>(shape.elements()) <= bytes.size() / size_of(dtype),
          "too few bytes remain for {} values of shape {}", dtype, shape);
  Array array = Array::copy_of(bytes.data(), dtype, shape);
  bytes.remove_prefix(array.byte_size());
  return array;
}

}  // namespace

std::string encode_checkpoint(CheckpointFile file) {
  Config descriptions = Config::list();
  size_t array_bytes = 0;
  for (const Array& array : file.arrays) {
    descriptions.push_back(Config::list({to_string(array.dtype()), detail::encode(array.shape())}));
    array_bytes += array.byte_size();
  }
  const std::string json =
      Config::object({{"values", file.values}, {"arrays", descriptions}}).dump();
  CheckpointEnvelope envelope{
      {}, 0, kCheckpointVersion, sizeof(envelope) + json.size() + array_bytes, json.size()};
  kCheckpointMagic.copy(envelope.magic.data(), envelope.magic.size());

  std::string bytes;
  bytes.reserve(envelope.file_size);
  bytes.append(reinterpret_cast<const char*>(&envelope), sizeof(envelope)).append(json);
  for (Array& array : file.arrays) {
    bytes.append(reinterpret_cast<const char*>(array.bytes()), array.byte_size());
    array = {};
  }
  envelope.checksum = crc32c(std::string_view(bytes).substr(kChecksumEnd));
  std::memcpy(bytes.data(), &envelope, sizeof(envelope));
  return bytes;
}

void verify_checkpoint(std::string_view bytes) {
  const CheckpointEnvelope envelope = envelope_of(bytes);
  require(bytes.starts_with(kCheckpointMagic), "it does not start like a checkpoint");
  require(envelope.file_size == bytes.size(), "it has {} bytes, not {}", bytes.size(),
          envelope.file_size);
  require(envelope.checksum == crc32c(bytes.substr(kChecksumEnd)), "its checksum is wrong");
}

CheckpointFile decode_checkpoint(std::string_view bytes) {
  const CheckpointEnvelope envelope = envelope_of(bytes);
  require(envelope.version >= 1 && envelope.version <= kCheckpointVersion,
          "it has format version {}, and this release reads only up to {}; use a newer release",
          envelope.version, kCheckpointVersion);
  bytes.remove_prefix(sizeof(envelope));
  require(envelope.json_size <= bytes.size(), "its header of {} bytes is longer than the file",
          envelope.json_size);
  const Config header = Config::parse(bytes.substr(0, envelope.json_size));
  bytes.remove_prefix(envelope.json_size);
  require(header["values"].is_object(), "its header has no values");
  CheckpointFile file{header["values"]};
  for (const Config& description : header["arrays"].items())
    file.arrays.push_back(take_stored_array(description, bytes));
  return file;
}

}  // namespace lockstep
