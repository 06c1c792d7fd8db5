find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/programs/")
add_executable(lockstep_tests ${test_sources})
lockstep_defaults(lockstep_tests LIGHT)
# Optimizing test bodies takes far longer than running them.
target_compile_options(lockstep_tests PRIVATE -O0)
target_include_directories(lockstep_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(lockstep_tests PRIVATE lockstep fmt::fmt PkgConfig::highway GTest::gmock_main)
add_test(NAME lockstep_tests COMMAND lockstep_tests)

add_executable(host_scenarios programs/host_scenarios.cpp)
lockstep_defaults(host_scenarios LIGHT)
target_include_directories(host_scenarios PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(host_scenarios PRIVATE lockstep fmt::fmt)
