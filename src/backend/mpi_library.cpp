#include "backend/mpi_library.h"

#include <cstdlib>

#include "core/fail.h"

namespace lockstep {
namespace {

SharedLibrary open_mpi_of_launcher() {
  const auto open = [](const std::vector<std::string>& names, const char* what) {
    // Open MPI's own plugins look for its symbols in the global scope.
    return SharedLibrary(names,
                         text("a job of several processes needs {}. Install it or load its module, "
                              "or set LOCKSTEP_MPI_LIBRARY to the path of its library",
                              what),
                         SharedLibrary::Scope::Global);
  };
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  if (const char* const path = std::getenv("LOCKSTEP_MPI_LIBRARY"); path != nullptr && *path != 0)
    return open({path}, "MPI");

  std::vector<std::string> names = {"libmpi_cray.so.12", "libmpi.so.12", "libmpich.so.12"};
  const std::string of_open_mpi = "libmpi.so.40";
  if (is_set("OMPI_COMM_WORLD_SIZE")) return open({of_open_mpi}, "Open MPI (openmpi-bin)");
  if (is_set("MPI_LOCALNRANKS"))
    return open(names, "the MPICH (mpich) or Intel MPI of its mpiexec");
  // Slurm starts either. Open MPI speaks PMIx to it, and the others mostly PMI-2.
  names.insert(is_set("PMIX_RANK") ? names.begin() : names.end(), of_open_mpi);
  return open(names, "Open MPI (openmpi-bin), MPICH (mpich), or Intel's or Cray's MPI");
}

}  // namespace

bool is_open_mpi(const SharedLibrary& library) {
  return library.find("ompi_mpi_comm_world") != nullptr;
}

SharedLibrary load_mpi() {
  SharedLibrary library = open_mpi_of_launcher();
  if (is_open_mpi(library)) return library;
  std::string version(8192, '\0');
  int length = 0;
  Mpi<MpichHandle>::Function<char*, int*>(library, "MPI_Get_library_version")(version.data(),
                                                                              &length);
  const auto mentions = [&](const char* word) { return version.find(word) != std::string::npos; };
  require((mentions("MPICH") || mentions("MVAPICH") || mentions("Intel")) &&
              library.name().find("libmpi_abi") == std::string::npos,
          "{} has neither Open MPI's binary interface nor MPICH's; it is \"{}\"", library.name(),
          version.substr(0, version.find_first_of(std::string_view("\n\0", 2))));
  return library;
}

}  // namespace lockstep
