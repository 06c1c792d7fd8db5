#include "fuzz/mutators.h"

#include <sys/mman.h>
#include <unistd.h>

#include "core/fail.h"
#include "io/zip.h"
#include "lockstep/config.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace lockstep::fuzz {
namespace {

void collect_values(Config& config, std::vector<Config*>& values) {
  values.push_back(&config);
  if (!config.is_list() && !config.is_object()) return;
  for (const Config& item : config.items()) collect_values(const_cast<Config&>(item), values);
}

Config odd_value(Random& random) {
  static const Config values = Config::parse(R"([
    0, 1, -1, 2, 3, -2, 5, 64, 1000, 100000, 2147483647, -2147483648, 4294967296,
    4611686018427387904, 9223372036854775807, -9223372036854775808, 0.5, -0.5, 1e30, NaN, Infinity,
    true, false, null, "", "same", "causal", "int32", "bool", "mixed_bfloat16",
    [], [0], [null], [-1, -1], [[]], [1, 1, 1, 1, 1, 1, 1, 1, 1], {}])");
  return values.at(random() % values.items().size());
}

void mutate_value(Config& value, const Config& other, Random& random) {
  const bool has_items = (value.is_list() || value.is_object()) && !value.items().empty();
  const auto choice = random() % 4;
  if (choice == 0) {
    value = Config(other);
  } else if (choice == 1 && value.kind() == Config::Kind::Bool) {
    value = !value.boolean();
  } else if (choice == 1 && value.is_text()) {
    value = mutate_bytes(value.text(), random);
  } else if (choice < 3 && has_items && value.is_object()) {
    value.erase(std::string(value.keys()[random() % value.keys().size()]));
  } else if (has_items && value.is_list()) {
    std::vector<Config> items = value.items();
    const auto place = items.begin() + random() % items.size();
    choice == 1 ? items.erase(place) : items.insert(place, Config(*place));
    value = Config::list(items);
  } else {
    value = odd_value(random);
  }
}

}  // namespace

std::string mutate_in_place(std::string bytes, Random& random) {
  if (bytes.empty()) return bytes;
  // Most of an HDF5 file is padding.
  const size_t start =
      std::min(bytes.find_first_not_of('\0', random() % bytes.size()), bytes.size() - 1);
  const size_t size = std::min<size_t>(bytes.size() - start, 32);
  LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data() + start), size, size);
  return bytes;
}

std::string mutate_bytes(std::string bytes, Random& random) {
  const size_t size = bytes.size();
  bytes.resize(size + 1 + random() % 64);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

std::string mutate_json(const std::string& json, Random& random) {
  Config root = Config::parse(json);
  std::vector<Config*> values;
  collect_values(root, values);
  const auto pick = [&] { return values[random() % values.size()]; };
  Config* const value = pick();
  Config* other = pick();
  for (int tries = 0; tries < 3 && other->kind() != value->kind(); ++tries) other = pick();
  mutate_value(*value, *other, random);
  return root.dump();
}

std::string mutate_zip(const std::string& archive, Random& random) {
  const ZipReader reader(open_random(as_file(archive)));
  require(!reader.names().empty(), "the archive is empty");
  const bool has_assets = std::ranges::any_of(
      reader.names(), [](const std::string& name) { return name.starts_with("assets/"); });
  const bool edits_config =
      contains(reader.names(), "config.json") && random() % (has_assets ? 2 : 8) != 0;
  const std::string chosen =
      edits_config ? "config.json" : reader.names()[random() % reader.names().size()];
  std::vector<std::pair<std::string, std::string>> entries;
  for (const std::string& name : reader.names()) {
    std::string bytes = reader.read(name);
    if (name == chosen && name.ends_with(".json") && random() % 16 != 0) {
      bytes = mutate_json(bytes, random);
    } else if (name == chosen) {
      bytes = name.ends_with(".h5") ? mutate_hdf5(bytes, random) : mutate_bytes(bytes, random);
    }
    entries.emplace_back(name, bytes);
  }
  return make_zip(entries);
}

std::string mutate_hdf5(std::string image, Random& random) {
  const size_t start = image.find(random() % 4 == 0 ? R"({"loss")" : R"({"class_name")");
  if (start == std::string::npos || random() % 4 == 0) return mutate_in_place(image, random);
  size_t end = start;
  for (int depth = 0; end < image.size() && (end == start || depth > 0); ++end) {
    if (image[end] == '{' || image[end] == '}') depth += image[end] == '{' ? 1 : -1;
  }
  end = std::min(image.find_first_not_of(' ', end), image.size());
  std::string json = mutate_json(image.substr(start, end - start), random);
  std::erase(json, ' ');
  require(json.size() <= end - start, "the config no longer fits");
  json.resize(end - start, ' ');
  return image.replace(start, json.size(), json);
}

std::string as_file(std::string_view bytes) {
  static const int file = ::memfd_create("input", MFD_CLOEXEC);
  if (::ftruncate(file, 0) != 0 ||
      ::pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    std::abort();
  return text("/proc/self/fd/{}", file);
}

}  // namespace lockstep::fuzz
