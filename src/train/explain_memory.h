#pragma once

#include "backend/device.h"

namespace lockstep {

std::string format_bytes(int64_t bytes);
/// The same, but in GiB from 1 GiB on.
std::string format_large_bytes(int64_t bytes);

/// Lines on what `remat` saves, if the program has any, and on the working memory by layer, if the
/// device knows that.
std::string describe_working_memory(Device& device, const Program& program,
                                    const Executable& executable);

}  // namespace lockstep
