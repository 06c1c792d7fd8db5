#include <zlib.h>

#include <bit>

#include "data/readers/example.h"
#include "data/readers/record_file.h"
#include "fuzz/targets.h"
#include "io/crc32c.h"
#include "lockstep/error.h"

namespace lockstep::fuzz {
namespace {

/// Runs each, so that one refusal does not hide the other ways to read a file.
template <class... Actions>
void try_each(const Actions&... actions) {
  const auto attempt = [](const auto& action) {
    try {
      action();
    } catch (const Error&) {
      return;
    }
  };
  (attempt(actions), ...);
}

void drain(const Dataset& rows) {
  auto iterator = rows.iterate();
  for (int count = 0; count < 100 && iterator.next();) ++count;
}

void read_table(const std::string& bytes) {
  const std::string path = as_file(bytes);
  try_each(
      [&] { drain(read_csv(path).rows); },
      [&] { drain(read_csv(path, {.targets = {"label"}, .class_count = 3}).rows); },
      [&] { drain(read_csv(path, {.targets = {"1"}, .missing_value = 0}).rows); },
      [&] {
        const std::vector<CsvInput> inputs = {
            {"label", DType::String}, {"a", DType::Int64}, {.columns = kUnknown}};
        drain(
            read_csv(path, {.inputs = inputs, .missing_statistic = "median", .kept = {"1"}}).rows);
      });
}

void read_records(const std::string& bytes) {
  const std::string path = as_file(bytes);
  const int64_t channels = std::array{1, 3, 4}[bytes.size() % 3];
  for (const std::string& name : tfrecord_features(path)) {
    const auto read_as = [&](const Feature& feature) {
      return [=] { drain(read_tfrecords(path, {.x = {feature}})); };
    };
    try_each(read_as({name}), read_as({name, {2, 2, channels}}),
             read_as({name, {kUnknown, 2}, DType::Int16}));
  }
}

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

/// A chunk is its length, a type of 4 letters, its data, and a CRC-32 of the type and the data.
void mend_png(std::string& bytes) {
  const size_t first = bytes.find("IHDR");
  for (size_t type = first; first != std::string::npos && type >= 4 && type + 8 <= bytes.size();) {
    size_t length = 0;
    for (size_t i = type - 4; i < type; ++i) length = length << 8U | static_cast<uint8_t>(bytes[i]);
    if (type + length + 8 > bytes.size()) return;
    const uint32_t crc = crc32(0, reinterpret_cast<const Bytef*>(&bytes[type]), length + 4);
    bytes.replace(type + 4 + length, 4, bytes_of(__builtin_bswap32(crc)));
    type += length + 12;
  }
}

std::string mutate_record(const std::string& bytes, Random& random) {
  std::string record;
  RecordFile(as_file(bytes)).read(record);
  // A change of size breaks the lengths of the messages around it.
  record = random() % 4 == 0 ? mutate_bytes(record, random) : mutate_in_place(record, random);
  mend_png(record);
  const auto with_checksum = [](const std::string& part) {
    return part + bytes_of<uint32_t>(std::rotr(crc32c(part), 15) + 0xA282EAD8U);
  };
  return with_checksum(bytes_of<uint64_t>(record.size())) + with_checksum(record);
}

}  // namespace

const Target kCsv{"csv", read_table, [](const std::string& bytes, Random& random) {
                    return mutate_bytes(bytes, random);
                  }};
const Target kRecords{"records", read_records, mutate_record};

}  // namespace lockstep::fuzz
