#include <cstdio>

// What a static HDF5 prints to; cmake/hdf5.cmake says why.
extern "C" {
[[gnu::visibility("hidden")]] std::FILE* lockstep_hdf5_stdout = stdout;
[[gnu::visibility("hidden")]] std::FILE* lockstep_hdf5_stderr = stderr;
}
