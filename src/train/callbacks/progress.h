#pragma once

#include "lockstep/model.h"

namespace lockstep {

/// The callbacks, and after them one that prints progress as `verbose` asks.
std::vector<CallbackRef> with_progress(std::vector<CallbackRef> callbacks, int verbose);

/// On several replicas, prints how a batch of `rows` is shared, and what is sharded.
void print_replicas(const Strategy& strategy, std::int64_t rows, const std::string& shard);
void print_resumption(std::int64_t steps, int epoch, bool is_over);
void print_replay(std::int64_t batches);
/// Prints the time spent waiting for input, if it is a good part of the run.
void print_input_wait(const History& history, const std::string& advice);

}  // namespace lockstep
