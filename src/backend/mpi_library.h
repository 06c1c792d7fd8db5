#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <type_traits>

#include "core/shared_library.h"

// MPI without its header, which fits only the implementation that it came with. Nearly all of
// them have one of two binary interfaces: Open MPI's, whose handles are addresses, and MPICH's,
// whose handles are numbers. Intel MPI, Cray MPICH and MVAPICH have the second.
namespace lockstep {

using OpenMpiHandle = void*;
using MpichHandle = int;

/// The library that suits the launcher, or the one that LOCKSTEP_MPI_LIBRARY names. Throws unless
/// it has one of the two interfaces.
SharedLibrary load_mpi();
bool is_open_mpi(const SharedLibrary& library);

/// What we use of MPI, under the standard's names.
template <class Handle>
struct Mpi {
  static constexpr bool kIsOpenMpi = std::is_same_v<Handle, OpenMpiHandle>;
  static constexpr int kSuccess = 0;
  static constexpr int kThreadSerialized = 2;
  static constexpr int kAnySource = kIsOpenMpi ? -1 : -2;
  static constexpr int kMaxErrorString = 1024;

  struct alignas(8) Status {
    int source() const { return fields[kIsOpenMpi ? 0 : 2]; }
    std::array<int, 8> fields{};
  };

  template <class... Parameters>
  struct Function {
    Function(const SharedLibrary& from, const char* name)
        : call(reinterpret_cast<int (*)(Parameters...)>(from.get(name))) {}
    int operator()(Parameters... arguments) const { return call(arguments...); }
    int (*call)(Parameters...);
  };

  Handle constant([[maybe_unused]] const char* of_open_mpi, [[maybe_unused]] int of_mpich) const {
    if constexpr (kIsOpenMpi) {
      return library.get(of_open_mpi);
    } else {
      return of_mpich;
    }
  }

  SharedLibrary library;

  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* in_place = reinterpret_cast<void*>(std::intptr_t{kIsOpenMpi ? 1 : -1});
  Handle comm_world = constant("ompi_mpi_comm_world", 0x44000000);
  Handle errors_return = constant("ompi_mpi_errors_return", 0x54000001);
  Handle sum = constant("ompi_mpi_op_sum", 0x58000003);
  Handle byte = constant("ompi_mpi_byte", 0x4c00010d);
  Handle float32 = constant("ompi_mpi_float", 0x4c00040a);
  Handle float64 = constant("ompi_mpi_double", 0x4c00080b);
  Handle int32 = constant("ompi_mpi_int32_t", 0x4c000439);
  Handle int64 = constant("ompi_mpi_int64_t", 0x4c00083a);

  Function<int*> initialized{library, "MPI_Initialized"};
  Function<int*> finalized{library, "MPI_Finalized"};
  Function<int*, char***, int, int*> init_thread{library, "MPI_Init_thread"};
  Function<> finalize{library, "MPI_Finalize"};
  Function<int, char*, int*> error_string{library, "MPI_Error_string"};
  Function<Handle, Handle*> comm_dup{library, "MPI_Comm_dup"};
  Function<Handle, int*> comm_rank{library, "MPI_Comm_rank"};
  Function<Handle, int*> comm_size{library, "MPI_Comm_size"};
  Function<Handle, Handle> comm_set_errhandler{library, "MPI_Comm_set_errhandler"};

  Function<Handle, Handle*> ibarrier{library, "MPI_Ibarrier"};
  Function<const void*, void*, int, Handle, Handle, Handle, Handle*> iallreduce{library,
                                                                                "MPI_Iallreduce"};
  using Exchange = Function<const void*, int, Handle, void*, int, Handle, Handle, Handle*>;
  Exchange iallgather{library, "MPI_Iallgather"};
  Exchange ialltoall{library, "MPI_Ialltoall"};

  Function<const void*, int, Handle, int, int, Handle, Handle*> isend{library, "MPI_Isend"};
  Function<void*, int, Handle, int, int, Handle, Handle*> irecv{library, "MPI_Irecv"};
  Function<int, int, Handle, int*, Status*> iprobe{library, "MPI_Iprobe"};
  Function<const Status*, Handle, int*> get_count{library, "MPI_Get_count"};
  Function<Handle*, int*, Status*> test{library, "MPI_Test"};
};

}  // namespace lockstep
