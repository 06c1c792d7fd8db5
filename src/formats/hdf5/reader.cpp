#include "formats/hdf5/reader.h"

#include "formats/child_process.h"
#include "formats/hdf5/library.h"
#include "formats/hdf5/listing.h"
#include "io/limits.h"

namespace lockstep {
namespace {

std::string_view take_bytes(std::string_view& rest, uint64_t size) {
  require(size <= rest.size(), kHdf5Damaged);
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

uint64_t take_number(std::string_view& rest) {
  uint64_t number = 0;
  take_bytes(rest, sizeof(number)).copy(reinterpret_cast<char*>(&number), sizeof(number));
  return number;
}

std::string_view take_text(std::string_view& rest) { return take_bytes(rest, take_number(rest)); }

}  // namespace

bool looks_like_hdf5(std::string_view prefix) { return prefix.starts_with("\x89HDF\r\n\x1a\n"); }

Hdf5File::Hdf5File(std::string image, uint64_t stored_size)
    : image_(std::move(image)), bytes_left_(most_expanded(stored_size)) {
  require(looks_like_hdf5(image_), "it is not HDF5");
  // With the lock, no other thread is inside the library when this process is copied.
  const auto lock = lock_hdf5();
  std::optional<std::string> listing =
      run_in_child({.seconds = 2 + image_.size() / 1'000'000, .memory = 4 * bytes_left_},
                   [&] { return list_hdf5(image_, bytes_left_); });
  if (!listing) fail(kHdf5Damaged);
  listing_ = std::move(*listing);
  read_listing();
}

// The child's memory may have been corrupted, so nothing in the listing is taken on trust.
void Hdf5File::read_listing() {
  Object* object = &objects_[""];
  for (std::string_view rest = listing_; !rest.empty();) {
    const auto record = static_cast<Hdf5Record>(take_number(rest));
    if (record == Hdf5Record::Object) {
      // Keras on Windows wrote backslashes.
      std::string path(take_text(rest));
      std::replace(path.begin(), path.end(), '\\', '/');
      object = &objects_[path];
    } else if (record == Hdf5Record::ArrayInFile || record == Hdf5Record::ArrayInListing) {
      object->problem = {};
      object->dtype = static_cast<DType>(take_number(rest));
      require(contains(std::array{DType::Int32, DType::Float32, DType::Float64}, object->dtype),
              kHdf5Damaged);
      object->shape.clear();
      for (uint64_t axes = take_number(rest); axes > 0; --axes)
        object->shape.push_back(take_number(rest));
      std::string_view source = image_;
      if (record == Hdf5Record::ArrayInFile) take_bytes(source, take_number(rest));
      object->values = record == Hdf5Record::ArrayInFile ? source : take_text(rest);
    } else if (record == Hdf5Record::BadArray) {
      object->problem = take_text(rest);
    } else if (record == Hdf5Record::Attribute) {
      Attribute& attribute = object->attributes[take_text(rest)];
      for (uint64_t count = take_number(rest); count > 0; --count)
        attribute.texts.push_back(take_text(rest));
    } else if (record == Hdf5Record::BadAttribute) {
      Attribute& attribute = object->attributes[take_text(rest)];
      attribute.problem = take_text(rest);
    } else {
      fail("{}", record == Hdf5Record::BadFile ? take_text(rest) : kHdf5Damaged);
    }
  }
}

void Hdf5File::count_read(uint64_t bytes) const {
  require(bytes <= bytes_left_, "it lists the same HDF5 data too many times");
  bytes_left_ -= bytes;
}

Array Hdf5File::read(const std::string& path) const {
  require(has(path), "it has no {}", path);
  const Object& object = objects_.at(path);
  require(object.problem.empty(), "{}: {}", path, object.problem);
  const uint64_t count = object.shape.elements();
  require(count <= object.values.size() / size_of(object.dtype), "{}: {}", path, kHdf5Damaged);
  count_read(count * size_of(object.dtype));
  return Array::copy_of(object.values.data(), object.dtype, object.shape);
}

bool Hdf5File::has_attribute(const std::string& group, const std::string& name) const {
  return has(group) && objects_.at(group).attributes.contains(name);
}

std::vector<std::string> Hdf5File::read_texts(const std::string& group,
                                              const std::string& name) const {
  if (!has_attribute(group, name)) return {};
  const Attribute& attribute = objects_.at(group).attributes.at(name);
  require(attribute.problem.empty(), "its attribute {}: {}", name, attribute.problem);
  for (const std::string_view item : attribute.texts) count_read(item.size() + sizeof(std::string));
  return {attribute.texts.begin(), attribute.texts.end()};
}

std::string Hdf5File::read_text(const std::string& group, const std::string& name) const {
  const std::vector<std::string> texts = read_texts(group, name);
  return texts.empty() ? "" : texts[0];
}

}  // namespace lockstep
