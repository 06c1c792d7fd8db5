#include "formats/hdf5/sparse_image.h"

#include "formats/hdf5/library.h"

namespace lockstep {

/// A virtual file driver. The library's own driver for memory would fill the room of every array.
struct SparseImage::Driver : H5FD_t {
  SparseImage* image = nullptr;

  static SparseImage& image_of(const H5FD_t* file) {
    return *static_cast<const Driver*>(file)->image;
  }

  static H5FD_t* open(const char* /*name*/, unsigned /*flags*/, hid_t access, haddr_t /*most*/) {
    auto* const file = new (std::nothrow) Driver{};
    if (file != nullptr)
      file->image = *static_cast<SparseImage* const*>(H5Pget_driver_info(access));
    return file;
  }

  static H5FD_class_t describe() {
    H5FD_class_t driver{};
#ifdef H5FD_CLASS_VERSION
    driver.version = H5FD_CLASS_VERSION;
    driver.value = H5_VFD_RESERVED;
#endif
    driver.name = "lockstep";
    driver.maxaddr = INT64_MAX;
    driver.fc_degree = H5F_CLOSE_WEAK;
    driver.fapl_size = sizeof(void*);
    driver.open = open;
    driver.close = [](H5FD_t* file) {
      delete static_cast<Driver*>(file);
      return 0;
    };
    driver.query = [](const H5FD_t*, unsigned long* flags) {
      *flags = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA;
      return 0;
    };
    driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) -> haddr_t { return image_of(file).size_; };
    driver.get_eof = driver.get_eoa;
    driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t size) {
      image_of(file).size_ = size;
      return 0;
    };
    driver.read = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t offset, size_t size, void* target) {
      image_of(file).read_range(offset, static_cast<char*>(target), size);
      return 0;
    };
    driver.write = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t offset, size_t size,
                      const void* source) {
      try {
        image_of(file).write_range(offset, static_cast<const char*>(source), size);
        return 0;
      } catch (const std::bad_alloc&) {
        return -1;
      }
    };
    const H5FD_mem_t free_lists[] = H5FD_FLMAP_DICHOTOMY;
    std::ranges::copy(free_lists, driver.fl_map);
    return driver;
  }
};

int64_t SparseImage::create_file() {
  static const H5FD_class_t description = Driver::describe();
  static hid_t driver = H5I_INVALID_HID;
  // Another user of the library in this process may have closed it since.
  if (H5Iis_valid(driver) <= 0) driver = H5FDregister(&description);
  const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS), "HDF5 could not be started");
  SparseImage* const self = this;
  if (H5Pset_driver(access, driver, static_cast<const void*>(&self)) < 0) return H5I_INVALID_HID;
  return H5Fcreate(unused_hdf5_name().c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access);
}

void SparseImage::read_range(uint64_t offset, char* target, size_t size) const {
  for (size_t done = 0, count = 0; done < size; done += count) {
    const size_t start = (offset + done) % kPageSize;
    count = std::min(size - done, kPageSize - start);
    if (const auto page = pages_.find((offset + done) / kPageSize); page != pages_.end()) {
      page->second.copy(target + done, count, start);
    } else {
      std::fill_n(target + done, count, 0);
    }
  }
}

void SparseImage::write_range(uint64_t offset, const char* source, size_t size) {
  for (size_t done = 0, count = 0; done < size; done += count) {
    const size_t start = (offset + done) % kPageSize;
    count = std::min(size - done, kPageSize - start);
    std::string& page = pages_[(offset + done) / kPageSize];
    page.resize(kPageSize);
    std::copy_n(source + done, count, &page[start]);
  }
}

}  // namespace lockstep
