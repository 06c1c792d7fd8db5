#pragma once

#include "backend/device.h"

// How one host reads a value whose parts lie on all of them, as the chief does when it saves.
//
// It runs on the device's collectives, in which every host must take part. So the hosts meet before
// each step, and when they exit. At a meeting each says which value it wants, if any. They send
// those, and meet again until none wants one. No host can change or drop its parts in between.
namespace lockstep {

/// Keeps the parts for other hosts, until the first meeting after their last use. Returns their
/// number, which is the same on every host.
int32_t offer_parts(const std::shared_ptr<Device>& device, std::shared_ptr<Buffer> parts,
                    const Type& whole);
void fetch_parts(int32_t number, const Array& whole);
/// Returns once every host has come here. It costs nothing while no parts are on offer.
void answer_other_hosts();

/// Fills `target` with the parts of this process's replicas, as far as it reaches.
void copy_own_parts(const Buffer& parts, int local_replicas, const Array& target);

}  // namespace lockstep
