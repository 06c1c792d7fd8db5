find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/(fuzz|packages|programs)/")
if(NOT LOCKSTEP_HAS_GCS)
  list(FILTER test_sources EXCLUDE REGEX "/credentials_test")
endif()
add_executable(lockstep_tests ${test_sources})
lockstep_defaults(lockstep_tests LIGHT)
# Optimizing test bodies takes far longer than running them.
target_compile_options(lockstep_tests PRIVATE -O0)
target_include_directories(lockstep_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(lockstep_tests PRIVATE lockstep fmt::fmt PkgConfig::highway GTest::gmock_main)
target_compile_definitions(lockstep_tests PRIVATE LOCKSTEP_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
add_test(NAME lockstep_tests COMMAND lockstep_tests)

# Those of the tests that ThreadSanitizer runs. They need no folder above the runtime.
file(GLOB thread_sources CONFIGURE_DEPENDS backend/threads/*.cpp)
add_executable(thread_tests EXCLUDE_FROM_ALL ${thread_sources} support/skip_log.cpp)
lockstep_defaults(thread_tests LIGHT)
target_include_directories(thread_tests PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(thread_tests PRIVATE lockstep_core lockstep_io lockstep_graph lockstep_ops lockstep_backend
                      lockstep_runtime fmt::fmt GTest::gmock_main)

foreach(program file_tool host_scenarios long_run op_values sharded_models)
  add_executable(${program} programs/${program}.cpp)
  lockstep_defaults(${program} LIGHT)
  target_include_directories(${program} PRIVATE . ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${program} PRIVATE lockstep fmt::fmt)
endforeach()

add_library(failing_writes MODULE programs/failing_writes.cpp)
lockstep_defaults(failing_writes LIGHT)
set_target_properties(failing_writes PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(LOCKSTEP_HAS_PJRT)
  add_library(fake_accelerator MODULE programs/fake_accelerator.cpp)
  lockstep_defaults(fake_accelerator LIGHT)
  target_link_libraries(fake_accelerator PRIVATE lockstep_pjrt)
  set_target_properties(fake_accelerator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()

# It links only with LOCKSTEP_FUZZ. It is always declared, so that clang-tidy sees its sources.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
add_executable(lockstep_fuzz EXCLUDE_FROM_ALL ${fuzz_sources})
lockstep_defaults(lockstep_fuzz LIGHT UNWATCHED)
target_include_directories(lockstep_fuzz PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(lockstep_fuzz PRIVATE lockstep fmt::fmt ZLIB::ZLIB)
target_link_options(lockstep_fuzz PRIVATE -fsanitize=fuzzer)
