#pragma once

#include "backend/hosts.h"

namespace lockstep {

/// Loads MPI and starts it, on the first call.
std::shared_ptr<Hosts> join_mpi_hosts(double timeout_seconds);

}  // namespace lockstep
