#pragma once

#include <span>

#include "data/source.h"

namespace lockstep {

/// Loads the items that are lazy, on several threads where that helps.
void load_items(std::span<Item> items);

/// Stacks items of one shape along a new first axis.
Item gather_batch(std::span<Item> rows);

/// Reads up to `count` items into `items`, which it reuses, and returns those.
std::span<Item> read_items(Reader& reader, int64_t count, std::vector<Item>& items);

/// Skips batches of `size` rows, and returns how many.
int64_t skip_batches(Reader& rows, int64_t count, int64_t size, bool drop_remainder);

/// The batches that `rows` make. A count that is unknown or infinite stays so.
int64_t count_batches(int64_t rows, int64_t size, bool drop_remainder);

}  // namespace lockstep
