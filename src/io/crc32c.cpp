#include "io/crc32c.h"

#include <array>
#include <cstring>
#include <utility>

#include "core/numbers.h"

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

namespace lockstep {
namespace {

/// Row i holds the effect of a byte that has i more bytes after it.
constexpr auto kCrcTables = [] {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82F63B78U);
      table[byte] = crc;
    }
  }
  return tables;
}();

#ifdef __x86_64__
[[gnu::target("sse4.2")]] uint32_t sse_crc32c(std::string_view bytes, uint32_t seed) {
  uint64_t crc = ~seed;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    crc = _mm_crc32_u64(crc, word);
  }
  for (const char byte : bytes) crc = _mm_crc32_u8(crc, byte);
  return ~static_cast<uint32_t>(crc);
}
#endif

}  // namespace

uint32_t portable_crc32c(std::string_view bytes, uint32_t seed) {
  uint32_t crc = ~seed;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    const uint64_t before = std::exchange(crc, 0);
    for (int i = 0; i < 8; ++i)
      crc ^= kCrcTables[7 - i][static_cast<std::uint8_t>(bytes[i] ^ (before >> (8 * i)))];
  }
  for (const char byte : bytes)
    crc = (crc >> 8U) ^ kCrcTables[0][static_cast<std::uint8_t>(crc ^ byte)];
  return ~crc;
}

uint32_t crc32c(std::string_view bytes, uint32_t seed) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return sse_crc32c(bytes, seed);
#endif
  return portable_crc32c(bytes, seed);
}

}  // namespace lockstep
