#include "formats/hdf5/listing.h"

#include "formats/hdf5/library.h"

namespace lockstep {
namespace {

constexpr int kMostHdf5Objects = 200'000;
constexpr size_t kLongestHdf5Path = 4096;

/// Without these callbacks, the library copies the image twice.
hid_t open_in_place(std::string_view image) {
  using Operation = H5FD_file_image_op_t;
  H5FD_file_image_callbacks_t callbacks{
      .image_malloc = [](size_t, Operation, void* bytes) { return bytes; },
      .image_memcpy = [](void* target, const void*, size_t, Operation, void*) { return target; },
      .image_realloc = [](void*, size_t, Operation, void*) -> void* { return nullptr; },
      .image_free = [](void*, Operation, void*) { return 0; },
      .udata_copy = [](void* bytes) { return bytes; },
      .udata_free = [](void*) { return 0; },
      .udata = const_cast<char*>(image.data())};
  const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS), kHdf5Damaged);
  H5Pset_fapl_core(access, size_t{1} << 20, false);
  H5Pset_file_image_callbacks(access, &callbacks);
  H5Pset_file_image(access, callbacks.udata, image.size());
  return H5Fopen(unused_hdf5_name().c_str(), H5F_ACC_RDONLY, access);
}

void expect_built_in_filters(hid_t creation) {
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    const H5Z_filter_t filter =
        H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    require(filter >= 0 && filter < H5Z_FILTER_RESERVED,
            "it needs the filter plugin {}, and plugins are never loaded", filter);
  }
}

class Hdf5Lister {
 public:
  Hdf5Lister(std::string_view image, uint64_t most_bytes)
      : file_size_(image.size()), most_bytes_(most_bytes) {
    silence_hdf5();
    H5PLset_loading_state(0);
    try {
      const hid_t file = open_in_place(image);
      require(file >= 0, kHdf5Damaged);
      add_object(file, "");
      std::vector<std::pair<std::string, bool>> links;
      const herr_t status = H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, note_link, &links);
      require(links.size() <= kMostHdf5Objects, "it has over {} HDF5 objects", kMostHdf5Objects);
      if (!links.empty()) {
        require(links.back().first.size() <= kLongestHdf5Path,
                "it has an HDF5 path of over {} bytes", kLongestHdf5Path);
      }
      require(status >= 0, kHdf5Damaged);
      for (const auto& [path, is_hard] : links) is_hard ? add_object(file, path) : add_link(path);
    } catch (const Error& error) {
      listing.clear();
      put(Hdf5Record::BadFile, error.what());
    }
  }

  std::string listing;

 private:
  static herr_t note_link(hid_t /*group*/, const char* path, const H5L_info_t* link, void* data) {
    auto& links = *static_cast<std::vector<std::pair<std::string, bool>>*>(data);
    links.emplace_back(path, link->type == H5L_TYPE_HARD);
    return links.size() > kMostHdf5Objects || links.back().first.size() > kLongestHdf5Path ? -1 : 0;
  }

  static herr_t note_attribute(hid_t /*object*/, const char* name, const H5A_info_t* /*info*/,
                               void* names) {
    static_cast<std::vector<std::string>*>(names)->emplace_back(name);
    return 0;
  }

  void add_link(const std::string& path) {
    put(Hdf5Record::Object, path);
    put(Hdf5Record::BadArray, "it is a link to another file or place, which is never followed");
  }

  void add_object(hid_t file, const std::string& path) {
    const Hdf5Handle object(H5Oopen(file, ("/" + path).c_str(), H5P_DEFAULT), kHdf5Damaged);
    put(Hdf5Record::Object, path);
    if (H5Iget_type(object) == H5I_DATASET) {
      try {
        add_array(object);
      } catch (const Error& error) {
        put(Hdf5Record::BadArray, error.what());
      }
      return;
    }
    std::vector<std::string> names;
    require(
        H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, note_attribute, &names) >= 0,
        kHdf5Damaged);
    for (const std::string& name : names) {
      try {
        const std::vector<std::string> texts = read_attribute(object, name);
        put(Hdf5Record::Attribute, name, texts.size());
        for (const std::string& item : texts) put(item);
      } catch (const Error& error) {
        put(Hdf5Record::BadAttribute, name, error.what());
      }
    }
  }

  void add_array(hid_t dataset) {
    const Hdf5Handle creation(H5Dget_create_plist(dataset), kHdf5Damaged);
    require(H5Pget_external_count(creation) == 0 && H5Pget_layout(creation) != H5D_VIRTUAL,
            "it is stored in another file, which is never opened");
    expect_built_in_filters(creation);
    const Hdf5Handle type(H5Dget_type(dataset), kHdf5Damaged);
    const H5T_class_t kind = H5Tget_class(type);
    require(kind == H5T_FLOAT || kind == H5T_INTEGER, "it does not hold numbers");
    const DType floats = H5Tget_size(type) == sizeof(double) ? DType::Float64 : DType::Float32;
    const DType dtype = kind == H5T_INTEGER ? DType::Int32 : floats;

    const Hdf5Handle space(H5Dget_space(dataset), kHdf5Damaged);
    require(H5Sget_simple_extent_type(space) != H5S_NULL, "it holds no values");
    std::vector<hsize_t> sizes(std::max(H5Sget_simple_extent_ndims(space), 0));
    H5Sget_simple_extent_dims(space, sizes.data(), nullptr);
    const Shape shape(sizes.begin(), sizes.end());
    const uint64_t count = shape.elements();
    require(count <= (H5Pget_nfilters(creation) > 0 ? most_bytes_ : file_size_),
            "it claims shape {} in a file of {} bytes", shape, file_size_);
    spend(count * size_of(dtype));

    const haddr_t offset =
        H5Tequal(type, native_type(dtype)) > 0 ? H5Dget_offset(dataset) : HADDR_UNDEF;
    const bool in_file = offset != HADDR_UNDEF;
    std::string values(in_file ? 0 : count * size_of(dtype), '\0');
    require(in_file || H5Dread(dataset, native_type(dtype), H5S_ALL, H5S_ALL, H5P_DEFAULT,
                               values.data()) >= 0,
            kHdf5Damaged);
    put(in_file ? Hdf5Record::ArrayInFile : Hdf5Record::ArrayInListing, dtype, sizes.size());
    for (const hsize_t size : sizes) put(size);
    in_file ? put(offset) : put(values);
  }

  std::vector<std::string> read_attribute(hid_t object, const std::string& name) {
    const Hdf5Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT), kHdf5Damaged);
    const Hdf5Handle space(H5Aget_space(attribute), kHdf5Damaged);
    const Hdf5Handle type(H5Aget_type(attribute), kHdf5Damaged);
    const auto count = static_cast<size_t>(H5Sget_simple_extent_npoints(space));
    // h5py stores an empty list as floats.
    if (count == 0) return {};
    require(H5Tget_class(type) == H5T_STRING, "it does not hold text");
    const size_t width = H5Tget_size(type);
    require(count <= file_size_ / std::max<size_t>(width, 1), kHdf5Damaged);
    std::vector<std::string> texts;
    const auto keep = [&](std::string_view item) {
      spend(item.size() + sizeof(std::string));
      texts.emplace_back(item.substr(0, item.find('\0')));
    };
    if (H5Tis_variable_str(type) > 0) {
      std::vector<char*> strings(count);
      require(H5Aread(attribute, type, static_cast<void*>(strings.data())) >= 0, kHdf5Damaged);
      for (const char* string : strings) keep(string == nullptr ? "" : string);
    } else {
      std::string padded(count * width, '\0');
      require(H5Aread(attribute, type, padded.data()) >= 0, kHdf5Damaged);
      for (size_t i = 0; i < count; ++i) keep({padded.data() + i * width, width});
    }
    return texts;
  }

  void spend(uint64_t bytes) {
    require(bytes <= most_bytes_ - spent_, "the file's contents expand past the limit of {} bytes",
            most_bytes_);
    spent_ += bytes;
  }

  template <class First, class... Rest>
  void put(const First& first, const Rest&... rest) {
    if constexpr (std::is_convertible_v<First, std::string_view>) {
      put(std::string_view(first).size());
      listing += first;
    } else {
      const auto number = static_cast<uint64_t>(first);
      listing.append(reinterpret_cast<const char*>(&number), sizeof(number));
    }
    (put(rest), ...);
  }

  uint64_t file_size_;
  uint64_t most_bytes_;
  uint64_t spent_ = 0;
};

}  // namespace

std::string list_hdf5(std::string_view image, uint64_t most_bytes) {
  return std::move(Hdf5Lister(image, most_bytes).listing);
}

}  // namespace lockstep
