#include "backend/cpu/estimate.h"

#include "core/fail.h"

namespace lockstep::cpu {
namespace {

void list_kernels(const Plan& plan, const std::string& indent, std::string& listing) {
  for (const Kernel& kernel : plan.kernels()) {
    int64_t tasks = 1;
    for (const Loop& loop : kernel.loops) tasks = std::max(tasks, loop.tasks);
    listing += text("{:>10.1f} {:>6}  {}{}{}{}\n", time_on(plan.threads(), kernel.loops) / 1e3,
                    kernel.body ? "" : text("{}", tasks), indent,
                    kernel.layer.empty() ? "" : kernel.layer + ": ", kernel.name,
                    kernel.configuration.empty() ? "" : " (" + kernel.configuration + ")");
    if (kernel.body) list_kernels(*kernel.body, indent + "  ", listing);
  }
}

}  // namespace

// What the shared plan does twice, such as packing one panel in several tasks, is not work.
Parallelism estimate_parallelism(const Plan& alone, const Plan& shared) {
  Parallelism found{shared.threads(), alone.run_time() / 1e9, shared.run_time() / 1e9,
                    text("{:>10} {:>6}  {}\n", "us", "tasks", "kernel")};
  list_kernels(shared, "", found.kernels);
  return found;
}

}  // namespace lockstep::cpu
