# The optional parts. Each has a target that is empty without it, and sets LOCKSTEP_HAS_<NAME>.

foreach(feature "PJRT;TPUs, GPUs and xla-cpu" "GCS;gs:// paths")
  list(POP_FRONT feature name)
  set(LOCKSTEP_WITH_${name} AUTO CACHE STRING "${feature}: ON, OFF, or AUTO for if it can be built")
  set_property(CACHE LOCKSTEP_WITH_${name} PROPERTY STRINGS AUTO ON OFF)
  string(TOLOWER lockstep_${name} target)
  add_library(${target} INTERFACE IMPORTED)
endforeach()

function(lockstep_settle_feature name found needs)
  if(NOT LOCKSTEP_WITH_${name})
    return()
  elseif(found)
    string(TOLOWER lockstep_${name} target)
    target_compile_definitions(${target} INTERFACE LOCKSTEP_HAS_${name})
    target_link_libraries(${target} INTERFACE ${ARGN})
    set(LOCKSTEP_HAS_${name} ON PARENT_SCOPE)
  elseif(LOCKSTEP_WITH_${name} STREQUAL "AUTO")
    message(NOTICE "Lockstep is built without ${name}, which needs ${needs}.")
  else()
    message(FATAL_ERROR "LOCKSTEP_WITH_${name} is on, and needs ${needs}.")
  endif()
endfunction()

# The header comes with OpenXLA's CPU plugin.
set(LOCKSTEP_PJRT_FOLDER ${PROJECT_SOURCE_DIR}/build/pjrt CACHE PATH
    "Where `pip install --target` put PJRT plugins")
if(LOCKSTEP_WITH_PJRT AND NOT PJRT_INCLUDE_DIR)
  set(python python3)
  if(Python_EXECUTABLE)
    set(python ${Python_EXECUTABLE})
  endif()
  execute_process(COMMAND ${python} -c "import sys; print(*sys.path[1:], sep=';', end='')"
                  OUTPUT_VARIABLE python_folders ERROR_QUIET)
  find_path(PJRT_INCLUDE_DIR pjrt_c_api.h HINTS ${LOCKSTEP_PJRT_FOLDER} ${python_folders}
            PATH_SUFFIXES xla_plugins/xla_cpu_pjrt/include)
endif()
lockstep_settle_feature(PJRT "${PJRT_INCLUDE_DIR}"
                        "pjrt_c_api.h: run `pip install xla-cpu-pjrt`, or set PJRT_INCLUDE_DIR"
                        lockstep_protozero)
target_link_libraries(lockstep_pjrt INTERFACE ${CMAKE_DL_LIBS})
if(LOCKSTEP_HAS_PJRT)
  target_include_directories(lockstep_pjrt INTERFACE ${PJRT_INCLUDE_DIR})
  # The header names struct members after their types, which GCC accepts only with this.
  target_compile_options(lockstep_pjrt INTERFACE $<$<CXX_COMPILER_ID:GNU>:-fms-extensions>)
endif()

# Only their headers: src/io/gcs/libraries.h loads the libraries.
if(LOCKSTEP_WITH_GCS)
  find_package(CURL 7.62)
  find_package(OpenSSL COMPONENTS Crypto)
endif()
set(has_both OFF)
if(CURL_FOUND AND OpenSSL_FOUND)
  set(has_both ON)
endif()
lockstep_settle_feature(GCS ${has_both}
                        "libcurl and OpenSSL (libcurl4-openssl-dev, libssl-dev)")
if(LOCKSTEP_HAS_GCS)
  foreach(library CURL::libcurl OpenSSL::Crypto)
    target_include_directories(lockstep_gcs INTERFACE
                               $<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>)
  endforeach()
endif()
