#pragma once

#include <thread>
#include <vector>

#include "backend/cpu/threads/machine.h"

namespace lockstep::cpu {

/// The system's numbers of some logical processors.
using Processors = std::vector<int>;

/// Those in this thread's affinity mask. Empty if the system does not tell.
Processors allowed_processors();

/// For each thread, the allowed processors under one last-level cache or socket. Threads with
/// neighbouring numbers, which form teams and steal from each other, share theirs.
///
/// Empty, which leaves all to the system, if there is one such domain or if the threads are too few
/// to fill the cores. Processes that share a machine would then crowd the same ones.
std::vector<Processors> place_threads(int threads, const Processors& allowed);

/// Of the first core, with 0 for what the system does not tell. It takes milliseconds.
CacheSizes cache_sizes_in_topology();

/// It is only a hint, so the system may refuse.
void bind_thread(std::thread& thread, const Processors& processors);

}  // namespace lockstep::cpu
