find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(GIF 5.1 REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)

# A library that is only a folder of headers. NAME_INCLUDE_DIR may say where that folder is.
function(lockstep_find_headers name header)
  string(TOUPPER ${name}_INCLUDE_DIR parent)
  find_path(${parent} ${name}/${header} REQUIRED)
  add_library(lockstep_${name} INTERFACE IMPORTED)
  if(NOT ${parent} IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    # It may be the system's, whose other headers don't suit a compiler that has a root of its own.
    set(alone ${PROJECT_BINARY_DIR}/${name})
    file(MAKE_DIRECTORY ${alone})
    file(CREATE_LINK ${${parent}}/${name} ${alone}/${name} SYMBOLIC)
    target_include_directories(lockstep_${name} INTERFACE ${alone})
  endif()
endfunction()
lockstep_find_headers(protozero pbf_writer.hpp)
lockstep_find_headers(stb stb_image.h)

# The C library has iconv. But where GNU's is installed too, as with conda, its header comes first.
find_library(ICONV_LIBRARY iconv)
add_library(lockstep_iconv INTERFACE IMPORTED)
if(ICONV_LIBRARY)
  target_link_libraries(lockstep_iconv INTERFACE ${ICONV_LIBRARY})
endif()

# Debian's CMake files for these three ask for tools or OpenCL headers that we don't use.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
find_path(ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(ONEDNN_LIBRARY dnnl REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.5)

add_library(lockstep_onednn INTERFACE IMPORTED)
target_include_directories(lockstep_onednn INTERFACE ${ONEDNN_INCLUDE_DIR})
target_link_libraries(lockstep_onednn INTERFACE ${ONEDNN_LIBRARY} ${OpenMP_CXX_LIBRARIES})

pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(webp REQUIRED IMPORTED_TARGET libwebp libwebpdemux)
