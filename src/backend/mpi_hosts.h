#pragma once

#include "backend/hosts.h"

namespace lockstep {

/// A number that the launcher set.
int from_environment(const char* name, int otherwise);

/// Defined only in a build that has MPI.
std::shared_ptr<Hosts> join_mpi_hosts(double timeout_seconds);

}  // namespace lockstep
