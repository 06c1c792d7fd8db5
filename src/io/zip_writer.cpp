#include <zlib.h>

#include <set>

#include "core/fail.h"
#include "io/zip.h"

// libzip writes only to a target that can seek back, which a bucket cannot. So the few records of
// an archive without compression are laid out here, after PKWARE's APPNOTE.
namespace lockstep {
namespace {

/// In a field of 4 bytes, it says that the number is in a Zip64 record.
constexpr uint64_t kSeeZip64 = UINT32_MAX;
constexpr uint64_t kZip64Version = 45;

struct ZipField {
  uint64_t value;
  int bytes;
};

std::string zip_record(std::string_view signature, std::initializer_list<ZipField> fields) {
  std::string record(signature);
  for (const auto& [value, bytes] : fields) {
    for (int i = 0; i < bytes; ++i) record += static_cast<char>(value >> (8 * i));
  }
  return record;
}

struct StoredEntry {
  StoredEntry(std::string entry_name, const RandomFile& contents, uint64_t entry_offset)
      : name(std::move(entry_name)), size(contents.size()), offset(entry_offset) {
    require(name.size() <= UINT16_MAX, "a name in a zip archive has {} bytes", name.size());
    for_each_piece(contents, 0, [&](std::string_view piece) {
      checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
    });
  }

  std::string local_header() const {
    const std::string extra =
        is_far() ? zip_record("", {{1, 2}, {16, 2}, {size, 8}, {size, 8}}) : "";
    return "PK\x03\x04" + shared_fields(extra) + name + extra;
  }

  std::string central_header() const {
    constexpr uint64_t kMadeOnUnix = (3U << 8U) + kZip64Version;
    constexpr uint64_t kPlainFile = uint64_t{0100644} << 16U;
    const std::string extra =
        is_far() ? zip_record("", {{1, 2}, {24, 2}, {size, 8}, {size, 8}, {offset, 8}}) : "";
    return zip_record("PK\x01\x02", {{kMadeOnUnix, 2}}) + shared_fields(extra) +
           zip_record("", {{0, 6}, {kPlainFile, 4}, {is_far() ? kSeeZip64 : offset, 4}}) + name +
           extra;
  }

  bool is_far() const { return size >= kSeeZip64 || offset >= kSeeZip64; }

  std::string shared_fields(const std::string& extra) const {
    constexpr uint64_t kNameIsUtf8 = 1U << 11U;
    constexpr uint64_t kStored = 0;
    constexpr uint64_t kStartOf1980 = uint64_t{0x21} << 16U;
    const uint64_t short_size = is_far() ? kSeeZip64 : size;
    return zip_record("", {{is_far() ? kZip64Version : 10, 2},
                           {kNameIsUtf8, 2},
                           {kStored, 2},
                           {kStartOf1980, 4},
                           {checksum, 4},
                           {short_size, 4},
                           {short_size, 4},
                           {name.size(), 2},
                           {extra.size(), 2}});
  }

  std::string name;
  uint64_t size;
  uint64_t offset;
  uLong checksum = 0;
};

std::string end_of_directory(uint64_t count, uint64_t offset, uint64_t size) {
  std::string end;
  if (count >= UINT16_MAX || offset + size >= kSeeZip64) {
    constexpr uint64_t kRestOfRecord = 44;
    end = zip_record("PK\x06\x06", {{kRestOfRecord, 8},
                                    {kZip64Version, 2},
                                    {kZip64Version, 2},
                                    {0, 8},
                                    {count, 8},
                                    {count, 8},
                                    {size, 8},
                                    {offset, 8}}) +
          zip_record("PK\x06\x07", {{0, 4}, {offset + size, 8}, {1, 4}});
  }
  const uint64_t short_count = std::min<uint64_t>(count, UINT16_MAX);
  return end + zip_record("PK\x05\x06", {{0, 4},
                                         {short_count, 2},
                                         {short_count, 2},
                                         {std::min(size, kSeeZip64), 4},
                                         {std::min(offset, kSeeZip64), 4},
                                         {0, 2}});
}

}  // namespace

SharedFile zip_of(const std::vector<std::pair<std::string, SharedFile>>& entries) {
  const auto archive = std::make_shared<JoinedFile>();
  std::string directory;
  std::set<std::string> names;
  for (const auto& [name, contents] : entries) {
    require(names.insert(name).second, "a zip archive cannot hold {} twice", name);
    const StoredEntry entry(name, *contents, archive->size());
    archive->add(entry.local_header());
    archive->add(contents);
    directory += entry.central_header();
  }
  archive->add(directory + end_of_directory(entries.size(), archive->size(), directory.size()));
  return archive;
}

std::string make_zip(const std::vector<std::pair<std::string, std::string>>& entries) {
  std::vector<std::pair<std::string, SharedFile>> files;
  for (const auto& [name, bytes] : entries) files.emplace_back(name, file_of_bytes(bytes));
  return read_prefix(*zip_of(files), SIZE_MAX);
}

}  // namespace lockstep
