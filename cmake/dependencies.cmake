find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)
add_library(lockstep_protozero INTERFACE IMPORTED)
target_include_directories(lockstep_protozero INTERFACE ${PROTOZERO_INCLUDE_DIR})

add_library(lockstep_gcs INTERFACE IMPORTED)
if(LOCKSTEP_WITH_GCS)
  find_package(CURL 7.62)
  find_package(OpenSSL COMPONENTS Crypto)
  if(NOT CURL_FOUND OR NOT OPENSSL_FOUND)
    message(FATAL_ERROR "gs:// paths need libcurl and OpenSSL (libcurl4-openssl-dev, libssl-dev). "
                        "Install them, or configure with -DLOCKSTEP_WITH_GCS=OFF.")
  endif()
  target_compile_definitions(lockstep_gcs INTERFACE LOCKSTEP_HAS_GCS)
  target_link_libraries(lockstep_gcs INTERFACE CURL::libcurl OpenSSL::Crypto)
endif()

# The header comes with OpenXLA's CPU plugin, which programs then also find in that folder.
set(LOCKSTEP_PJRT_FOLDER ${PROJECT_SOURCE_DIR}/build/pjrt CACHE PATH
    "Where `pip install --target` put xla-cpu-pjrt")
find_path(PJRT_INCLUDE_DIR pjrt_c_api.h
          HINTS ${LOCKSTEP_PJRT_FOLDER}/xla_plugins/xla_cpu_pjrt/include)
add_library(lockstep_pjrt INTERFACE IMPORTED)
target_compile_definitions(lockstep_pjrt INTERFACE LOCKSTEP_PJRT_FOLDER="${LOCKSTEP_PJRT_FOLDER}")
target_link_libraries(lockstep_pjrt INTERFACE ${CMAKE_DL_LIBS} lockstep_protozero)
if(PJRT_INCLUDE_DIR)
  target_include_directories(lockstep_pjrt INTERFACE ${PJRT_INCLUDE_DIR})
  target_compile_definitions(lockstep_pjrt INTERFACE LOCKSTEP_HAS_PJRT)
  # The header names struct members after their types, which GCC accepts only with this.
  target_compile_options(lockstep_pjrt INTERFACE $<$<CXX_COMPILER_ID:GNU>:-fms-extensions>)
else()
  message(NOTICE "Building without PJRT, so without TPUs and GPUs: pjrt_c_api.h was not found.")
endif()

# Debian's CMake files for these three ask for tools or OpenCL headers that we don't use.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
find_path(ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(ONEDNN_LIBRARY dnnl REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_library(lockstep_onednn INTERFACE IMPORTED)
target_include_directories(lockstep_onednn INTERFACE ${ONEDNN_INCLUDE_DIR})
target_link_libraries(lockstep_onednn INTERFACE ${ONEDNN_LIBRARY} ${OpenMP_CXX_LIBRARIES})
