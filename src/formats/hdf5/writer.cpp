#include "formats/hdf5/writer.h"

#include "formats/hdf5/library.h"

namespace lockstep {
namespace {

constexpr std::string_view kHdf5Failed = "HDF5 could not make the file";

void write_strings(hid_t file, const std::string& group, const std::string& name, hid_t space,
                   const char* const* strings) {
  // Of variable length, since other attributes are limited to 64 KiB.
  const Hdf5Handle type(H5Tcopy(H5T_C_S1), kHdf5Failed);
  H5Tset_size(type, H5T_VARIABLE);
  H5Tset_cset(type, H5T_CSET_UTF8);
  const Hdf5Handle attribute(H5Acreate_by_name(file, group.c_str(), name.c_str(), type, space,
                                               H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                             kHdf5Failed);
  require(strings == nullptr || H5Awrite(attribute, type, static_cast<const void*>(strings)) >= 0,
          kHdf5Failed);
}

}  // namespace

Hdf5Writer::Hdf5Writer() : lock_(lock_hdf5()) {
  silence_hdf5();
  file_ = layout_->create_file();
  require(file_ >= 0, kHdf5Failed);
}

Hdf5Writer::~Hdf5Writer() {
  if (file_ >= 0) H5Fclose(file_);
}

void Hdf5Writer::add_group(const std::string& path) {
  if (path.empty() || has(path)) return;
  const size_t slash = path.rfind('/');
  if (slash != std::string::npos) add_group(path.substr(0, slash));
  const Hdf5Handle group(H5Gcreate2(file_, path.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                         kHdf5Failed);
  paths_.insert(path);
}

void Hdf5Writer::write(const std::string& path, const LazyArray& array) {
  if (contains(path, '/')) add_group(path.substr(0, path.rfind('/')));
  const LazyArray values = array.astype(is_float(array.dtype) ? DType::Float32 : DType::Int32);
  const std::vector<hsize_t> sizes(array.shape.begin(), array.shape.end());
  const Hdf5Handle space(H5Screate_simple(count_of(sizes), sizes.data(), nullptr), kHdf5Failed);
  // Without times, so that equal models give equal files.
  const Hdf5Handle creation(H5Pcreate(H5P_DATASET_CREATE), kHdf5Failed);
  H5Pset_obj_track_times(creation, false);
  // The library only makes room for the values.
  H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
  H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
  const hid_t type = native_type(values.dtype);
  const Hdf5Handle dataset(
      H5Dcreate2(file_, path.c_str(), type, space, H5P_DEFAULT, creation, H5P_DEFAULT),
      kHdf5Failed);
  if (values.byte_size() > 0) {
    const haddr_t offset = H5Dget_offset(dataset);
    require(offset != HADDR_UNDEF, kHdf5Failed);
    arrays_.emplace(offset, values);
  }
  paths_.insert(path);
}

void Hdf5Writer::write_texts(const std::string& group, const std::string& name,
                             const std::vector<std::string>& texts) {
  add_group(group);
  std::vector<const char*> strings;
  for (const std::string& item : texts) strings.push_back(item.c_str());
  const hsize_t count = strings.size();
  write_strings(file_, "/" + group, name,
                Hdf5Handle(H5Screate_simple(1, &count, nullptr), kHdf5Failed),
                strings.empty() ? nullptr : strings.data());
}

void Hdf5Writer::write_text(const std::string& group, const std::string& name,
                            const std::string& value) {
  add_group(group);
  const char* const string = value.c_str();
  write_strings(file_, "/" + group, name, Hdf5Handle(H5Screate(H5S_SCALAR), kHdf5Failed), &string);
}

SharedFile Hdf5Writer::finish() {
  require(file_ >= 0 && H5Fclose(std::exchange(file_, -1)) >= 0, kHdf5Failed);
  lock_.unlock();
  const auto file = std::make_shared<JoinedFile>();
  const auto add_layout_up_to = [&](uint64_t end) {
    require(file->size() <= end && end <= layout_->size(), kHdf5Failed);
    file->add(part_of_file(layout_, file->size(), end - file->size()));
  };
  for (const auto& [offset, array] : arrays_) {
    add_layout_up_to(offset);
    file->add(array);
  }
  add_layout_up_to(layout_->size());
  return file;
}

}  // namespace lockstep
