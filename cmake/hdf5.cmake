# The target lockstep_hdf5. Debian's shared HDF5 loads curl, and some thirty libraries with it, for
# a driver that we don't use. From its static library the linker takes only what we call.
find_package(HDF5 REQUIRED COMPONENTS C)
add_library(lockstep_hdf5 INTERFACE IMPORTED)

set(hdf5_needs ${HDF5_C_LIBRARIES})
list(POP_FRONT hdf5_needs hdf5_shared)
string(REGEX REPLACE "\\.so$" ".a" hdf5_archive "${hdf5_shared}")
# A project that includes ours may use HDF5 too, and must not get two copies.
set(hdf5_prefers_static OFF)
if(PROJECT_IS_TOP_LEVEL AND hdf5_needs MATCHES "curl" AND EXISTS "${hdf5_archive}" AND CMAKE_OBJCOPY)
  set(hdf5_prefers_static ON)
endif()
option(LOCKSTEP_STATIC_HDF5 "Link HDF5 statically, which leaves out curl" ${hdf5_prefers_static})

if(NOT LOCKSTEP_STATIC_HDF5)
  target_link_libraries(lockstep_hdf5 INTERFACE HDF5::HDF5)
  return()
endif()

# It was compiled for programs, and reaches the standard streams in a way that a shared object
# cannot. So our copy uses those of src/formats/hdf5/standard_streams.cpp.
set(hdf5_copy ${PROJECT_BINARY_DIR}/libhdf5_private.a)
execute_process(COMMAND ${CMAKE_OBJCOPY} --preserve-dates
                        --redefine-sym stdout=lockstep_hdf5_stdout
                        --redefine-sym stderr=lockstep_hdf5_stderr ${hdf5_archive} ${hdf5_copy}
                COMMAND_ERROR_IS_FATAL ANY)
list(FILTER hdf5_needs EXCLUDE REGEX "curl|crypto")
target_include_directories(lockstep_hdf5 INTERFACE ${HDF5_C_INCLUDE_DIRS})
target_compile_options(lockstep_hdf5 INTERFACE ${HDF5_C_DEFINITIONS})
target_link_libraries(lockstep_hdf5 INTERFACE ${hdf5_copy} ${hdf5_needs})
