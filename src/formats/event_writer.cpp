#include "formats/event_writer.h"

#include <bit>
#include <chrono>
#include <protozero/pbf_writer.hpp>

#include "core/fail.h"
#include "core/numbers.h"
#include "io/crc32c.h"
#include "io/file.h"

namespace lockstep {
namespace {

// Field numbers of the messages Event, Summary and Summary.Value.
constexpr uint32_t kEventWallTime = 1;
constexpr uint32_t kEventStep = 2;
constexpr uint32_t kEventFileVersion = 3;
constexpr uint32_t kEventSummary = 5;
constexpr uint32_t kSummaryValue = 1;
constexpr uint32_t kValueTag = 1;
constexpr uint32_t kValueNumber = 2;

/// CRC-32C, rotated and offset as records store it.
uint32_t masked_crc(std::string_view bytes) { return std::rotr(crc32c(bytes), 15) + 0xA282EAD8U; }

std::string little_endian_bytes(uint64_t value, int count) {
  std::string bytes;
  for (int i = 0; i < count; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

std::string as_record(const std::string& message) {
  const std::string length = little_endian_bytes(message.size(), 8);
  return length + little_endian_bytes(masked_crc(length), 4) + message +
         little_endian_bytes(masked_crc(message), 4);
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string event_record(int64_t step, uint32_t field, const std::string& contents) {
  std::string message;
  protozero::pbf_writer event(message);
  event.add_double(kEventWallTime, seconds_since_1970());
  event.add_int64(kEventStep, step);
  event.add_bytes(field, contents);
  return as_record(message);
}

}  // namespace

EventWriter::EventWriter(std::string folder)
    : folder_(std::move(folder)), position_{seconds_since_1970()} {}

EventWriter::~EventWriter() {
  try {
    flush();
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

// TensorBoard reads the files of a run in the order of their names.
std::string EventWriter::path_of(int64_t file) const {
  return text("{}/events.out.tfevents.{:017.6f}.{:06}.lockstep", folder_, position_.started, file);
}

void EventWriter::check_writable() const { lockstep::check_writable(path_of(position_.files)); }

// From the last, so that a kill on the way leaves no gap.
void EventWriter::go_back_to(const Position& position) {
  position_ = position;
  int64_t end = position.files;
  while (file_exists(path_of(end))) ++end;
  while (end > position.files) remove_file(path_of(--end));
}

void EventWriter::add_scalar(const std::string& tag, int64_t step, double value) {
  std::string summary;
  {
    protozero::pbf_writer values(summary);
    protozero::pbf_writer entry(values, kSummaryValue);
    entry.add_string(kValueTag, tag);
    entry.add_float(kValueNumber, static_cast<float>(value));
  }
  std::string& records = position_.records;
  if (records.empty()) records = event_record(0, kEventFileVersion, "brain.Event:2");
  records += event_record(step, kEventSummary, summary);
}

void EventWriter::flush() {
  if (position_.records.empty()) return;
  write_file(path_of(position_.files), std::exchange(position_.records, {}));
  ++position_.files;
}

}  // namespace lockstep
