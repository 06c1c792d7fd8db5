#include "formats/checkpoint_file.h"

#include <bit>

#include "core/fail.h"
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

CheckpointEnvelope envelope_of(const RandomFile& bytes) {
  CheckpointEnvelope envelope{};
  bytes.read_at(0, &envelope, sizeof(envelope));
  return envelope;
}

SharedFile in_envelope(const CheckpointEnvelope& envelope, const SharedFile& body) {
  const auto file = std::make_shared<JoinedFile>();
  file->add(std::string(reinterpret_cast<const char*>(&envelope), sizeof(envelope)));
  file->add(body);
  return file;
}

std::string frozen_file_ending(const RandomFile& bytes) {
  return text("-{:08x}.arrays", envelope_of(bytes).checksum);
}

}  // namespace

std::string frozen_file_name(int64_t step, const RandomFile& bytes) {
  return text("frozen-{:09}{}", step, frozen_file_ending(bytes));
}

bool is_frozen_file_name(const std::string& name) {
  return name.starts_with("frozen-") && name.ends_with(".arrays") && !contains(name, '/') &&
         !contains(name, '\0');
}

std::optional<std::string> frozen_file_damage(const std::string& name, const RandomFile& bytes) {
  if (std::optional<std::string> damage = checkpoint_damage(bytes)) return damage;
  if (!name.ends_with(frozen_file_ending(bytes))) return "it holds other weights than it did";
  return std::nullopt;
}

std::set<std::string> CheckpointFile::files_referred_to() const {
  std::set<std::string> names;
  for (const auto& [index, place] : elsewhere) names.insert(place.file);
  return names;
}

void CheckpointFile::link(const std::string& name, const SharedFile& bytes) {
  const std::vector<LazyArray> others = decode_checkpoint(bytes).arrays;
  for (const auto& [index, place] : elsewhere) {
    if (place.file != name) continue;
    require(place.index >= 0 && place.index < count_of(others) &&
                others[place.index].shape == arrays[index].shape &&
                others[place.index].dtype == arrays[index].dtype,
            "{} has no array {} of shape {}", name, place.index, arrays[index].shape);
    arrays[index] = others[place.index];
  }
}

SharedFile encode_checkpoint(const CheckpointFile& file) {
  Config descriptions = Config::list();
  for (int i = 0; i < count_of(file.arrays); ++i) {
    const LazyArray& array = file.arrays[i];
    Config description = Config::list({to_string(array.dtype), detail::encode(array.shape)});
    if (const auto place = file.elsewhere.find(i); place != file.elsewhere.end()) {
      description.push_back(place->second.file);
      description.push_back(place->second.index);
    }
    descriptions.push_back(description);
  }
  const auto body = std::make_shared<JoinedFile>();
  body->add(Config::object({{"values", file.values}, {"arrays", descriptions}}).dump());
  CheckpointEnvelope envelope{
      {}, 0, file.elsewhere.empty() ? 1 : kCheckpointVersion, 0, body->size()};
  kCheckpointMagic.copy(envelope.magic.data(), envelope.magic.size());
  for (int i = 0; i < count_of(file.arrays); ++i) {
    if (!file.elsewhere.contains(i)) body->add(file.arrays[i]);
  }
  envelope.file_size = sizeof(envelope) + body->size();
  envelope.checksum = checksum_of(*in_envelope(envelope, body), kChecksumEnd);
  return in_envelope(envelope, body);
}

std::optional<std::string> checkpoint_damage(const RandomFile& bytes) {
  if (bytes.size() < sizeof(CheckpointEnvelope))
    return text("it is cut short, to {} bytes", bytes.size());
  const CheckpointEnvelope envelope = envelope_of(bytes);
  if (!std::ranges::equal(envelope.magic, kCheckpointMagic))
    return "it does not start like a checkpoint";
  if (envelope.file_size != bytes.size())
    return text("it has {} bytes, not {}", bytes.size(), envelope.file_size);
  if (envelope.checksum != checksum_of(bytes, kChecksumEnd)) return "its checksum is wrong";
  return std::nullopt;
}

CheckpointFile decode_checkpoint(const SharedFile& bytes) {
  const CheckpointEnvelope envelope = envelope_of(*bytes);
  require(envelope.version >= 1 && envelope.version <= kCheckpointVersion,
          "it has format version {}, and this release reads only up to {}; use a newer release",
          envelope.version, kCheckpointVersion);
  require(envelope.json_size <= bytes->size() - sizeof(envelope),
          "its header of {} bytes is longer than the file", envelope.json_size);
  const Config header =
      Config::parse(stream_of(bytes, sizeof(envelope))->read_text(envelope.json_size));
  require(header["values"].is_object(), "its header has no values");
  CheckpointFile file{header["values"]};
  uint64_t offset = sizeof(envelope) + envelope.json_size;
  for (const Config& description : header["arrays"].items()) {
    const DType dtype = parse_dtype(description.at(0).text());
    const auto shape = detail::decode<Shape>(description.at(1));
    if (description.items().size() > 2) {
      const std::string& name = description.at(2).text();
      require(is_frozen_file_name(name), "{} is no name for a file of frozen weights",
              description.at(2));
      file.elsewhere[count_of(file.arrays)] = {name, detail::decode<int>(description.at(3))};
      file.arrays.emplace_back(shape, dtype, [name]() -> Array { fail("it needs {}", name); });
      continue;
    }
    require(static_cast<uint64_t>(shape.elements()) <= (bytes->size() - offset) / size_of(dtype),
            "too few bytes remain for {} values of shape {}", dtype, shape);
    offset += file.arrays.emplace_back(LazyArray::in_file(bytes, offset, shape, dtype)).byte_size();
  }
  return file;
}

}  // namespace lockstep
