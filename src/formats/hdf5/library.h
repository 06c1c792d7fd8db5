#pragma once

#include <hdf5.h>

#include <mutex>

#include "core/fail.h"

// What reading and writing share of the HDF5 library.
namespace lockstep {

class Hdf5Handle {
 public:
  Hdf5Handle(hid_t id, std::string_view failure) : id_(id) { require(id >= 0, "{}", failure); }
  ~Hdf5Handle() { H5Idec_ref(id_); }
  Hdf5Handle(const Hdf5Handle&) = delete;
  Hdf5Handle& operator=(const Hdf5Handle&) = delete;

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

/// The library is not thread-safe.
inline std::unique_lock<std::recursive_mutex> lock_hdf5() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

inline void silence_hdf5() {
  // We close every handle ourselves.
  [[maybe_unused]] static const herr_t once = H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

/// HDF5 tells open files apart by name, and looks for that name on disk. Needs the lock.
inline std::string unused_hdf5_name() {
  static std::int64_t serial = 0;
  return text("/dev/null/lockstep-{}", ++serial);
}

inline hid_t native_type(DType dtype) {
  if (dtype == DType::Float64) return H5T_NATIVE_DOUBLE;
  return dtype == DType::Int32 ? H5T_NATIVE_INT32 : H5T_NATIVE_FLOAT;
}

}  // namespace lockstep
