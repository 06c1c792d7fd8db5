#include "formats/hdf5.h"

#include <hdf5.h>

#include "core/fail.h"
#include "io/file.h"

namespace lockstep {
namespace {

class Handle {
 public:
  Handle(hid_t id, std::string_view failure) : id_(id) { require(id >= 0, "{}", failure); }
  ~Handle() { H5Idec_ref(id_); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

constexpr std::string_view kHdf5Damaged = "its HDF5 data is cut short or damaged";
constexpr std::string_view kHdf5Failed = "HDF5 could not make the file";

std::unique_lock<std::recursive_mutex> lock_hdf5() {
  static std::recursive_mutex mutex;
  std::unique_lock lock(mutex);
  // After a damaged file its clean-up at exit can hang. We close every handle ourselves.
  [[maybe_unused]] static const herr_t once = H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return lock;
}

hid_t open_in_memory(std::string_view image) {
  // HDF5 tells open files apart by name, and refuses an image whose name exists on disk.
  static int64_t serial = 0;
  const std::string name = text("/dev/null/lockstep-{}", ++serial);
  const Handle access(H5Pcreate(H5P_FILE_ACCESS), kHdf5Failed);
  H5Pset_fapl_core(access, size_t{1} << 20, false);
  if (image.empty()) return H5Fcreate(name.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access);
  H5Pset_file_image(access, const_cast<char*>(image.data()), image.size());
  return H5Fopen(name.c_str(), H5F_ACC_RDONLY, access);
}

herr_t note_hard_link(hid_t /*group*/, const char* name, const H5L_info_t* link, void* paths) {
  std::string path = name;
  std::replace(path.begin(), path.end(), '\\', '/');
  if (link->type == H5L_TYPE_HARD)
    static_cast<std::map<std::string, std::string>*>(paths)->emplace(path, name);
  return 0;
}

hid_t native_type(DType dtype) {
  if (dtype == DType::Float64) return H5T_NATIVE_DOUBLE;
  return dtype == DType::Int32 ? H5T_NATIVE_INT32 : H5T_NATIVE_FLOAT;
}

void write_strings(hid_t file, const std::string& group, const std::string& name, hid_t space,
                   const char* const* strings) {
  // Of variable length, since other attributes are limited to 64 KiB.
  const Handle type(H5Tcopy(H5T_C_S1), kHdf5Failed);
  H5Tset_size(type, H5T_VARIABLE);
  H5Tset_cset(type, H5T_CSET_UTF8);
  const Handle attribute(H5Acreate_by_name(file, group.c_str(), name.c_str(), type, space,
                                           H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                         kHdf5Failed);
  require(strings == nullptr || H5Awrite(attribute, type, static_cast<const void*>(strings)) >= 0,
          kHdf5Failed);
}

std::vector<std::string> read_strings(hid_t attribute, hid_t type, size_t count) {
  std::vector<std::string> texts;
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> strings(count);
    require(H5Aread(attribute, type, static_cast<void*>(strings.data())) >= 0, kHdf5Damaged);
    for (char* string : strings) {
      texts.emplace_back(string == nullptr ? "" : string);
      H5free_memory(string);
    }
    return texts;
  }
  const size_t width = H5Tget_size(type);
  std::string padded(count * width, '\0');
  require(H5Aread(attribute, type, padded.data()) >= 0, kHdf5Damaged);
  for (size_t i = 0; i < count; ++i) {
    const std::string item = padded.substr(i * width, width);
    texts.push_back(item.substr(0, item.find('\0')));
  }
  return texts;
}

}  // namespace

bool looks_like_hdf5(std::string_view prefix) { return prefix.starts_with("\x89HDF\r\n\x1a\n"); }

Hdf5File::Hdf5File() : lock_(lock_hdf5()), file_(open_in_memory({})) {
  require(file_ >= 0, kHdf5Failed);
}

Hdf5File::Hdf5File(std::string_view image) : lock_(lock_hdf5()), image_size_(image.size()) {
  require(looks_like_hdf5(image), "it is not HDF5");
  file_ = open_in_memory(image);
  require(file_ >= 0, kHdf5Damaged);
  if (H5Lvisit(file_, H5_INDEX_NAME, H5_ITER_NATIVE, note_hard_link, &stored_paths_) < 0) {
    H5Fclose(file_);
    fail(kHdf5Damaged);
  }
}

Hdf5File::~Hdf5File() { H5Fclose(file_); }

std::vector<std::string> Hdf5File::children(const std::string& group) const {
  const std::string prefix = group.empty() ? "" : group + "/";
  std::vector<std::string> names;
  for (auto entry = stored_paths_.lower_bound(prefix);
       entry != stored_paths_.end() && entry->first.starts_with(prefix); ++entry) {
    const std::string name = entry->first.substr(prefix.size());
    if (!contains(name, '/')) names.push_back(name);
  }
  return names;
}

Array Hdf5File::read(const std::string& path) const {
  require(has(path), "it has no {}", path);
  const Handle dataset(H5Dopen2(file_, stored_paths_.at(path).c_str(), H5P_DEFAULT),
                       path + " is not an array");
  const Handle creation(H5Dget_create_plist(dataset), kHdf5Damaged);
  require(H5Pget_external_count(creation) == 0 && H5Pget_layout(creation) != H5D_VIRTUAL,
          "{} is stored in another file, which is never opened", path);
  const Handle type(H5Dget_type(dataset), kHdf5Damaged);
  const H5T_class_t kind = H5Tget_class(type);
  require(kind == H5T_FLOAT || kind == H5T_INTEGER, "{} does not hold numbers", path);
  const DType floats = H5Tget_size(type) == sizeof(double) ? DType::Float64 : DType::Float32;

  const Handle space(H5Dget_space(dataset), kHdf5Damaged);
  std::vector<hsize_t> sizes(std::max(H5Sget_simple_extent_ndims(space), 0));
  H5Sget_simple_extent_dims(space, sizes.data(), nullptr);
  const Shape shape(sizes.begin(), sizes.end());
  require(static_cast<uint64_t>(shape.elements()) <=
              image_size_ * (H5Pget_nfilters(creation) > 0 ? kMostInflation : 1),
          "{} claims shape {} in a file of {} bytes", path, shape, image_size_);
  Array array = Array::zeros(shape, kind == H5T_INTEGER ? DType::Int32 : floats);
  require(H5Dread(dataset, native_type(array.dtype()), H5S_ALL, H5S_ALL, H5P_DEFAULT,
                  array.bytes()) >= 0,
          "{}: {}", path, kHdf5Damaged);
  return array;
}

std::string Hdf5File::spelling_of(const std::string& group) const {
  return group.empty() ? "/" : stored_paths_.at(group);
}

bool Hdf5File::has_attribute(const std::string& group, const std::string& name) const {
  return (group.empty() || has(group)) &&
         H5Aexists_by_name(file_, spelling_of(group).c_str(), name.c_str(), H5P_DEFAULT) > 0;
}

std::vector<std::string> Hdf5File::read_texts(const std::string& group,
                                              const std::string& name) const {
  if (!has_attribute(group, name)) return {};
  const Handle attribute(
      H5Aopen_by_name(file_, spelling_of(group).c_str(), name.c_str(), H5P_DEFAULT, H5P_DEFAULT),
      kHdf5Damaged);
  const Handle space(H5Aget_space(attribute), kHdf5Damaged);
  const Handle type(H5Aget_type(attribute), kHdf5Damaged);
  const auto count = static_cast<size_t>(H5Sget_simple_extent_npoints(space));
  // h5py stores an empty list as floats.
  if (count == 0) return {};
  require(H5Tget_class(type) == H5T_STRING, "its attribute {} does not hold text", name);
  require(count <= image_size_ / std::max<size_t>(H5Tget_size(type), 1), kHdf5Damaged);
  return read_strings(attribute, type, count);
}

std::string Hdf5File::read_text(const std::string& group, const std::string& name) const {
  const std::vector<std::string> texts = read_texts(group, name);
  return texts.empty() ? "" : texts[0];
}

void Hdf5File::add_group(const std::string& path) {
  if (path.empty() || has(path)) return;
  const size_t slash = path.rfind('/');
  if (slash != std::string::npos) add_group(path.substr(0, slash));
  const Handle group(H5Gcreate2(file_, path.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                     kHdf5Failed);
  stored_paths_.emplace(path, path);
}

void Hdf5File::write(const std::string& path, const Array& array) {
  if (contains(path, '/')) add_group(path.substr(0, path.rfind('/')));
  const Array values = array.astype(is_float(array.dtype()) ? DType::Float32 : DType::Int32);
  const std::vector<hsize_t> sizes(array.shape().begin(), array.shape().end());
  const Handle space(H5Screate_simple(count_of(sizes), sizes.data(), nullptr), kHdf5Failed);
  // Without times, so that equal models give equal files.
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE), kHdf5Failed);
  H5Pset_obj_track_times(creation, false);
  const hid_t type = native_type(values.dtype());
  const Handle dataset(
      H5Dcreate2(file_, path.c_str(), type, space, H5P_DEFAULT, creation, H5P_DEFAULT),
      kHdf5Failed);
  require(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.bytes()) >= 0, kHdf5Failed);
  stored_paths_.emplace(path, path);
}

void Hdf5File::write_texts(const std::string& group, const std::string& name,
                           const std::vector<std::string>& texts) {
  add_group(group);
  std::vector<const char*> strings;
  for (const std::string& item : texts) strings.push_back(item.c_str());
  const hsize_t count = strings.size();
  write_strings(file_, spelling_of(group), name,
                Handle(H5Screate_simple(1, &count, nullptr), kHdf5Failed),
                strings.empty() ? nullptr : strings.data());
}

void Hdf5File::write_text(const std::string& group, const std::string& name,
                          const std::string& value) {
  add_group(group);
  const char* const string = value.c_str();
  write_strings(file_, spelling_of(group), name, Handle(H5Screate(H5S_SCALAR), kHdf5Failed),
                &string);
}

std::string Hdf5File::image() const {
  require(H5Fflush(file_, H5F_SCOPE_GLOBAL) >= 0, kHdf5Failed);
  std::string bytes(std::max<ssize_t>(H5Fget_file_image(file_, nullptr, 0), 0), '\0');
  require(H5Fget_file_image(file_, bytes.data(), bytes.size()) > 0, kHdf5Failed);
  return bytes;
}

}  // namespace lockstep
