#include <map>

#include "core/fail.h"
#include "io/crc32c.h"
#include "io/file.h"

namespace lockstep {

uint32_t checksum_of(const RandomFile& file, uint64_t offset) {
  uint32_t checksum = 0;
  for_each_piece(file, offset, [&](std::string_view piece) { checksum = crc32c(piece, checksum); });
  return checksum;
}

std::vector<uint32_t> checksums_of(const std::vector<std::string>& paths) {
  // One request lists a thousand objects.
  std::map<std::string, std::map<std::string, std::optional<uint32_t>>> listings;
  std::vector<uint32_t> checksums;
  for (const std::string& path : paths) {
    std::optional<uint32_t> listed;
    if (!is_local(path)) {
      const size_t slash = path.rfind('/');
      const auto [listing, is_new] = listings.try_emplace(path.substr(0, slash));
      if (is_new) {
        for (const FileEntry& entry : list_folder(listing->first))
          listing->second.emplace(entry.name, entry.checksum);
      }
      listed = listing->second[path.substr(slash + 1)];
    }
    checksums.push_back(listed ? *listed : with_context("cannot read " + path, [&] {
      return checksum_of(*open_random(path));
    }));
  }
  return checksums;
}

}  // namespace lockstep
