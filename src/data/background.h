#pragma once

#include "data/source.h"

namespace lockstep {

using ItemFunction = std::function<Item(const Item&)>;

/// Reads `upstream` ahead on threads, which also apply `function`, if there is one. Elements and
/// errors arrive in their order. A depth of 0 starts small and grows while that helps.
ReaderPointer read_in_background(ReaderPointer upstream, int threads, int depth,
                                 ItemFunction function);

}  // namespace lockstep
