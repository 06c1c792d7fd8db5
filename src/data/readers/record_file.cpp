#include "data/readers/record_file.h"

#include <array>
#include <bit>

#include "core/fail.h"
#include "io/crc32c.h"

// A record is its length in 8 bytes, a checksum of those, its bytes, and a checksum of them.
namespace lockstep {
namespace {

constexpr size_t kRecordHeader = 12;
constexpr size_t kRecordChecksum = 4;
constexpr size_t kRecordFrame = kRecordHeader + kRecordChecksum;

uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = bytes.size(); i-- > 0;) value = value << 8U | static_cast<std::uint8_t>(bytes[i]);
  return value;
}

/// A byte of a list of integers becomes eight, so a small compressed file gets a lower limit.
uint64_t longest_record(uint64_t file_size) {
  return std::clamp<uint64_t>(32 * file_size, 16 << 20, 256 << 20);
}

bool ends_with_its_checksum(std::string_view bytes) {
  const size_t size = bytes.size() - kRecordChecksum;
  const uint32_t masked = std::rotr(crc32c(bytes.substr(0, size)), 15) + 0xa282ead8U;
  return masked == little_endian(bytes.substr(size));
}

}  // namespace

bool looks_like_tfrecord(std::string_view prefix) {
  return prefix.size() >= kRecordHeader && ends_with_its_checksum(prefix.substr(0, kRecordHeader));
}

bool looks_compressed(std::string_view prefix) {
  if (prefix.size() < 2 || looks_like_tfrecord(prefix)) return false;
  // The method is 8, the window at most 7, and the two bytes are a multiple of 31.
  const uint64_t method = little_endian(prefix.substr(0, 1));
  const bool is_zlib =
      (method & 0x8fU) == 8 && (method << 8U | little_endian(prefix.substr(1, 1))) % 31 == 0;
  return is_zlib || prefix.starts_with("\x1f\x8b");
}

std::string_view record_content(std::string_view framed) {
  require(framed.size() >= kRecordFrame && looks_like_tfrecord(framed) &&
              ends_with_its_checksum(framed.substr(kRecordHeader)),
          "its checksum is wrong, so the file is damaged");
  return framed.substr(kRecordHeader, framed.size() - kRecordFrame);
}

RecordFile::RecordFile(const std::string& path)
    : file_(open_random(path)),
      longest_(longest_record(file_->size())),
      is_compressed_(looks_compressed(read_prefix(*file_, kRecordHeader))),
      stream_(is_compressed_ ? inflated(stream_of(file_)) : stream_of(file_)) {}

bool RecordFile::read_length(uint64_t& length) {
  std::array<char, kRecordHeader> bytes{};
  const std::string_view header(bytes.data(), stream_->read_up_to(bytes.data(), bytes.size()));
  if (header.empty()) return false;
  require(header.size() == kRecordHeader, "the file is cut short");
  require(looks_like_tfrecord(header),
          "the checksum of its length is wrong, so the file is damaged or no TFRecord file");
  length = little_endian(header.substr(0, 8));
  require(length <= longest_, "it claims {} bytes; the limit is {}", length, longest_);
  length += kRecordChecksum;
  require(length <= stream_->most_remaining(), "the file is cut short: {} more bytes were expected",
          length);
  return true;
}

bool RecordFile::read(std::string& record) {
  uint64_t length = 0;
  if (!read_length(length)) return false;
  // It grows as bytes arrive, since compressed data may hold far less than it claims.
  for (record.clear(); record.size() < length;) {
    const size_t done = record.size();
    record.resize(std::min<uint64_t>(length, std::max<size_t>(2 * done, 1 << 20)));
    stream_->read(record.data() + done, record.size() - done);
  }
  require(ends_with_its_checksum(record), "its checksum is wrong, so the file is damaged");
  record.resize(length - kRecordChecksum);
  return true;
}

bool RecordFile::skip() {
  uint64_t length = 0;
  if (!read_length(length)) return false;
  if (!is_compressed_ && length > file_->best_read_size() / 8) {
    stream_ = stream_of(file_, offset() + length);
    return true;
  }
  dropped_.resize(1 << 14);
  while (length > 0) {
    const size_t count = std::min<uint64_t>(length, dropped_.size());
    stream_->read(dropped_.data(), count);
    length -= count;
  }
  return true;
}

}  // namespace lockstep
