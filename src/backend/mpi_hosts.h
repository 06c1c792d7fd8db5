#pragma once

#include "backend/hosts.h"

namespace lockstep {

/// A number that the launcher set.
int from_environment(const char* name, int otherwise);

/// Loads MPI and starts it, on the first call.
std::shared_ptr<Hosts> join_mpi_hosts(double timeout_seconds);

}  // namespace lockstep
