#pragma once

#include <span>

#include "data/source.h"

namespace lockstep {

/// Calls `action` with each number below `count`, on several threads. Of its errors, throws the one
/// with the lowest number.
void for_each_index(int64_t count, int threads, const std::function<void(int64_t)>& action);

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
