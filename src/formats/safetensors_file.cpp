#include "formats/safetensors_file.h"

#include <numeric>

#include "core/fail.h"
#include "io/zip.h"
#include "lockstep/fields.h"

namespace lockstep {
namespace {

constexpr const char* kSafetensorsMetadata = "__metadata__";
constexpr uint64_t kLongestSafetensorsHeader = 100'000'000;
/// In the order of DType.
constexpr std::array<std::string_view, 13> kSafetensorsDTypes = {
    "BOOL", "I8", "U8", "I16", "U16", "I32", "U32", "I64", "U64", "F16", "BF16", "F32", "F64"};

struct SafetensorsEntry {
  std::string name;
  DType dtype;
  Shape shape;
  /// Counted from the end of the header.
  uint64_t begin;
  uint64_t end;
};

uint64_t safetensors_header_size(const RandomFile& file) {
  const std::string start = read_prefix(file, 32);
  require(!start.starts_with("version https://git-lfs"),
          "it is a Git LFS pointer, not the weights; fetch them with `git lfs pull`");
  uint64_t size = 0;
  require(start.size() > sizeof(size), "it has only {} bytes, so it is no safetensors file",
          start.size());
  std::memcpy(&size, start.data(), sizeof(size));
  require(
      start[sizeof(size)] == '{', "it is not a safetensors file{}",
      looks_like_zip(start) ? ", but a zip archive, as PyTorch's and Keras's own files are" : "");
  require(size <= kLongestSafetensorsHeader, "its header claims {} bytes; the limit is {}", size,
          kLongestSafetensorsHeader);
  require(size <= file.size() - sizeof(size), "its header claims {} bytes, but only {} follow",
          size, file.size() - sizeof(size));
  return size;
}

SafetensorsEntry read_safetensors_entry(const std::string& name, const Config& entry,
                                        uint64_t available) {
  const Config& sizes = entry["shape"];
  const Config& offsets = entry["data_offsets"];
  require(entry["dtype"].is_text() && sizes.is_list() && offsets.is_list() &&
              offsets.items().size() == 2,
          "expected a dtype, a shape and two data_offsets, got {}", entry);
  const auto* const known = std::ranges::find(kSafetensorsDTypes, entry["dtype"].text());
  require(known != kSafetensorsDTypes.end(), "its dtype is {}; those that can be read are {}",
          entry["dtype"], join(kSafetensorsDTypes));
  const auto dtype = static_cast<DType>(known - kSafetensorsDTypes.begin());
  constexpr size_t kMostAxes = 64;
  require(sizes.items().size() <= kMostAxes, "it has {} axes; the limit is {}",
          sizes.items().size(), kMostAxes);
  const auto shape = detail::decode<Shape>(sizes);
  const int64_t begin = offsets.at(0).integer();
  const int64_t end = offsets.at(1).integer();
  require(begin >= 0 && begin <= end, "its data_offsets {} are no range of bytes", offsets);
  require(static_cast<uint64_t>(end) <= available,
          "it ends at byte {} of the data, but the file holds {}; it may have been cut short", end,
          available);
  const auto width = static_cast<int64_t>(size_of(dtype));
  require((end - begin) % width == 0 && (end - begin) / width == shape.elements(),
          "{} values of shape {} do not take its {} bytes", dtype, shape, end - begin);
  return {name, dtype, shape, static_cast<uint64_t>(begin), static_cast<uint64_t>(end)};
}

LazyArray safetensors_values(const SharedFile& file, uint64_t offset,
                             const SafetensorsEntry& entry) {
  if (entry.dtype != DType::Bool) return LazyArray::in_file(file, offset, entry.shape, entry.dtype);
  // A bool that is neither 0 nor 1 would be undefined behaviour.
  return LazyArray::in_file(file, offset, entry.shape, DType::UInt8).astype(DType::Bool);
}

}  // namespace

Group<LazyArray> decode_safetensors(const SharedFile& file) {
  const uint64_t header_size = safetensors_header_size(*file);
  const uint64_t start = sizeof(header_size) + header_size;
  const Config header = with_context("its header", [&] {
    return Config::parse(stream_of(file, sizeof(header_size))->read_text(header_size));
  });
  std::vector<SafetensorsEntry> entries;
  for (size_t i = 0; i < header.keys().size(); ++i) {
    const std::string& name = header.keys()[i];
    if (name == kSafetensorsMetadata) continue;
    entries.push_back(with_context(text("array {}", Config(name)), [&] {
      return read_safetensors_entry(name, header.at(i), file->size() - start);
    }));
  }
  std::ranges::stable_sort(
      entries, {}, [](const SafetensorsEntry& entry) { return std::pair(entry.begin, entry.end); });
  // With no overlap, the arrays together take no more memory than the file has bytes.
  Group<LazyArray> arrays;
  uint64_t end = 0;
  for (const SafetensorsEntry& entry : entries) {
    require(entry.begin == end, "array {} starts at byte {} of the data, not at {}: arrays may {}",
            Config(entry.name), entry.begin, end,
            entry.begin < end ? "not overlap" : "leave no gap");
    arrays.add(entry.name, safetensors_values(file, start + entry.begin, entry));
    end = entry.end;
  }
  require(start + end == file->size(), "its last {} bytes belong to no array",
          file->size() - start - end);
  return arrays;
}

SharedFile encode_safetensors(const Group<LazyArray>& arrays) {
  require(!arrays.empty() && arrays.names().size() == arrays.size(),
          "a safetensors file needs arrays with names");
  // Readers map the file, so the widest come first, which aligns all of them.
  std::vector<size_t> order(arrays.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return size_of(arrays[i].dtype); });
  Config header = Config::object();
  const auto values = std::make_shared<JoinedFile>();
  for (const size_t i : order) {
    const std::string& name = arrays.names()[i];
    require(name != kSafetensorsMetadata, "the format reserves the name {}", name);
    require(!header.has(name), "two arrays are named \"{}\"", name);
    const auto begin = static_cast<int64_t>(values->size());
    values->add(arrays[i]);
    const std::string dtype(kSafetensorsDTypes[static_cast<size_t>(arrays[i].dtype)]);
    header.set(
        name, Config::object(
                  {{"dtype", dtype},
                   {"shape", detail::encode(arrays[i].shape)},
                   {"data_offsets", Config::list({begin, static_cast<int64_t>(values->size())})}}));
  }
  std::string json = header.dump();
  require(Config::parse(json).keys() == header.keys(), "the names of arrays must be UTF-8");
  json.resize(round_up(std::ssize(json), 8), ' ');
  const uint64_t size = json.size();
  const auto file = std::make_shared<JoinedFile>();
  file->add(std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + json);
  file->add(values);
  return file;
}

}  // namespace lockstep
