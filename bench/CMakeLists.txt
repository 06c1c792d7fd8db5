add_executable(bench_kernels kernels.cpp)
lockstep_defaults(bench_kernels LIGHT)
target_include_directories(bench_kernels PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(bench_kernels PRIVATE lockstep fmt::fmt)

add_executable(bench_allocations allocations.cpp)
lockstep_defaults(bench_allocations LIGHT)
target_link_libraries(bench_allocations PRIVATE lockstep)
