#include "io/crc32c.h"

#include <isa-l/crc.h>

#include <algorithm>

namespace lockstep {

uint32_t crc32c(std::string_view bytes, uint32_t seed) {
  // ISA-L counts bytes in an int, and leaves the inversions to its caller.
  uint32_t crc = ~seed;
  while (!bytes.empty()) {
    const int count = static_cast<int>(std::min<size_t>(bytes.size(), 1 << 30));
    crc =
        crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data())), count, crc);
    bytes.remove_prefix(count);
  }
  return ~crc;
}

}  // namespace lockstep
