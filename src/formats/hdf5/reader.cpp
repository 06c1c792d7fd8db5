#include "formats/hdf5/reader.h"

#include "formats/child_process.h"
#include "formats/hdf5/library.h"
#include "formats/hdf5/listing.h"
#include "io/limits.h"
#include "io/scratch_file.h"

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

void Hdf5File::add_shard(const SharedFile& file, uint64_t stored_size) {
  require(looks_like_hdf5(read_prefix(*file, 8)), "it is not HDF5");
  const SharedFile local = local_copy(file);
  const uint64_t most_bytes = most_expanded(stored_size);
  // Of a mapped file, only the pages that describe the arrays are ever touched.
  const std::shared_ptr<const char> image = local->view(0, local->size());
  // With the lock, no other thread is inside the library when this process is copied.
  const auto lock = lock_hdf5();
  std::optional<std::string> listing =
      run_in_child({.seconds = 2 + local->size() / 1'000'000, .memory = 4 * most_bytes}, [&] {
        return list_hdf5({image.get(), local->size()}, most_bytes);
      });
  if (!listing) fail(kHdf5Damaged);
  bytes_left_ += most_bytes;
  read_listing(*listings_.emplace_back(std::make_shared<std::string>(std::move(*listing))), local);
}

// The child's memory may have been corrupted, so nothing in the listing is taken on trust.
void Hdf5File::read_listing(std::string_view listing, const SharedFile& file) {
  Object* object = &objects_[""];
  for (std::string_view rest = listing; !rest.empty();) {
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
      if (record == Hdf5Record::ArrayInFile) {
        const uint64_t offset = take_number(rest);
        require(offset <= file->size(), kHdf5Damaged);
        object->values = part_of_file(file, offset, file->size() - offset);
      } else {
        // It keeps the listing alive, for arrays that outlive this reader.
        object->values =
            SharedFile(new BorrowedBytes(take_text(rest)),
                       [owner = listings_.back()](const RandomFile* bytes) { delete bytes; });
      }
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

LazyArray Hdf5File::find(const std::string& path) const {
  require(has(path), "it has no {}", path);
  const Object& object = objects_.at(path);
  require(object.problem.empty(), "{}: {}", path, object.problem);
  const uint64_t count = object.shape.elements();
  require(object.values && count <= object.values->size() / size_of(object.dtype), "{}: {}", path,
          kHdf5Damaged);
  count_read(count * size_of(object.dtype));
  return LazyArray::in_file(object.values, 0, object.shape, object.dtype);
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
