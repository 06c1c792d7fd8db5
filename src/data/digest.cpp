#include "data/digest.h"

#include "core/fail.h"
#include "data/source.h"
#include "io/crc32c.h"
#include "io/file.h"

namespace lockstep {

void Digest::add(std::string_view bytes) { value_ = crc32c(bytes, value_); }

void Digest::add(const Array& array) {
  if (array.dtype() == DType::String) {
    for (int64_t i = 0; i < array.size(); ++i)
      add(std::string_view(array.texts()[i].c_str(), array.texts()[i].size() + 1));
    return;
  }
  add(std::string_view(reinterpret_cast<const char*>(array.bytes()), array.byte_size()));
}

void Digest::add_files(const std::vector<std::string>& paths) {
  for (const uint32_t checksum : checksums_of(paths)) add(fmt::format("{:08x}", checksum));
}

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

std::string digest_of_contents(const Dataset& data) {
  const Dataset::Source& source = source_of(data);
  if (source.contents_digest.empty()) {
    Recipe recipe;
    source.describe(recipe);
    Digest digest;
    for (const AddContents& add_contents : recipe.contents) add_contents(digest);
    source.contents_digest = digest.text();
  }
  return source.contents_digest;
}

}  // namespace lockstep
