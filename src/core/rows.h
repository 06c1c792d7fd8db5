#pragma once

#include "core/numbers.h"

namespace lockstep {

/// The replicas of a job. Each host has `local` of them, with numbers in a row.
struct ReplicaLayout {
  int total = 1;
  int local = 1;
  int first = 0;

  int hosts() const { return total / local; }
  int host_index() const { return first / local; }

  // A batch is dealt to the replicas in order, and padded with copies of its last row.
  int64_t first_row(int64_t batch) const { return first * ceil_div(batch, total); }
  int64_t row_count(int64_t batch) const { return local * ceil_div(batch, total); }
};

}  // namespace lockstep
