#include "data/digest.h"

#include "core/fail.h"
#include "io/crc32c.h"

namespace lockstep {

void Digest::add(std::string_view bytes) { value_ = crc32c(bytes, value_); }

void Digest::add_sampled(uint64_t size, uint64_t most,
                         const std::function<void(uint64_t, char*, size_t)>& read) {
  constexpr uint64_t kPiece = 1 << 16;
  add(std::to_string(size));
  const uint64_t pieces = std::max<uint64_t>(2, most / kPiece);
  const uint64_t spacing = size <= pieces * kPiece ? kPiece : (size - kPiece) / (pieces - 1);
  std::string piece;
  for (uint64_t i = 0; i < pieces && i * spacing < size; ++i) {
    piece.resize(std::min(kPiece, size - i * spacing));
    read(i * spacing, piece.data(), piece.size());
    add(piece);
  }
}

std::string Digest::text() const { return fmt::format("digest {:08x}", value_); }

}  // namespace lockstep
