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

std::string Hdf5File::image() const {
  require(H5Fflush(file_, H5F_SCOPE_GLOBAL) >= 0, kHdf5Failed);
  std::string bytes(std::max<ssize_t>(H5Fget_file_image(file_, nullptr, 0), 0), '\0');
  require(H5Fget_file_image(file_, bytes.data(), bytes.size()) > 0, kHdf5Failed);
  return bytes;
}

}  // namespace lockstep
