find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(lockstep_tests ${test_sources})
lockstep_defaults(lockstep_tests LIGHT)
# Optimizing test bodies takes far longer than running them.
target_compile_options(lockstep_tests PRIVATE -O0)
target_include_directories(lockstep_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(lockstep_tests PRIVATE lockstep fmt::fmt PkgConfig::highway GTest::gmock_main)
add_test(NAME lockstep_tests COMMAND lockstep_tests)
