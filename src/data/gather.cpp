#include "data/gather.h"

#include <thread>

#include "core/fail.h"

namespace lockstep {
namespace {

using Role = Arrays Element::*;

std::span<const int64_t> example_shape(const Item& item, const Array& array) {
  return std::span(array.shape()).subspan(item.row < 0 ? 0 : 1);
}

Array gather_rows(std::span<const Item> items, Role role, size_t index) {
  const Array& first = (items[0].whole.get()->*role)[index];
  const auto example = example_shape(items[0], first);
  Shape shape(example.size() + 1, std::ssize(items));
  std::copy(example.begin(), example.end(), shape.begin() + 1);
  Array batch = Array::uninitialized(shape, first.dtype());
  const size_t row_bytes = batch.byte_size() / items.size();
  // Shuffled rows are far apart, so ask for them all before waiting for the first.
  for (const Item& item : items) {
    if (item.whole != items[0].whole || item.row < 0) break;
    __builtin_prefetch(first.bytes() + item.row * row_bytes);
    __builtin_prefetch(first.bytes() + (item.row + 1) * row_bytes - 1);
  }
  constexpr size_t kRowsAhead = 2;
  const auto fetch_row = [&](const Item& item) {
    constexpr size_t kLine = 64;
    constexpr size_t kMostBytes = 4096;
    if (item.whole != items[0].whole || item.row < 0) return;
    for (size_t at = kLine; at < std::min(row_bytes, kMostBytes); at += kLine)
      __builtin_prefetch(first.bytes() + item.row * row_bytes + at);
  };
  std::byte* out = batch.bytes();
  for (const Item& item : items) {
    if (&item + kRowsAhead < items.data() + items.size()) fetch_row((&item)[kRowsAhead]);
    const Array* source = &first;
    if (item.whole != items[0].whole) {
      const Arrays& group = item.whole.get()->*role;
      require(group.size() == (items[0].whole.get()->*role).size(),
              "batch: the elements hold different numbers of arrays");
      source = &group[index];
      const auto other = example_shape(item, *source);
      if (source->dtype() != first.dtype() ||
          !std::equal(example.begin(), example.end(), other.begin(), other.end())) {
        fail("batch: the elements differ: one is {} {}, another {} {}", first.dtype(),
             Shape(example.begin(), example.end()), source->dtype(),
             Shape(other.begin(), other.end()));
      }
    }
    out = std::copy_n(source->bytes() + std::max<int64_t>(item.row, 0) * row_bytes, row_bytes, out);
  }
  return batch;
}

Arrays gather_role(std::span<const Item> items, Role role) {
  size_t index = 0;
  return (items[0].whole.get()->*role).map([&](const Array&) {
    return gather_rows(items, role, index++);
  });
}

}  // namespace

void load_items(std::span<Item> items) {
  int threads = 0;
  for (const Item& item : items) {
    if (item.lazy) threads = std::max(threads, item.lazy->concurrency());
  }
  if (threads == 0) return;
  std::atomic<size_t> taken = 0;
  std::vector<std::exception_ptr> errors(items.size());
  const auto work = [&] {
    for (size_t i = 0; (i = taken++) < items.size();) {
      try {
        items[i].load();
      } catch (...) {
        errors[i] = std::current_exception();
        taken = items.size();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int i = 1; i < std::min(threads, count_of(items)); ++i) helpers.emplace_back(work);
    work();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

Item gather_batch(std::span<Item> rows) {
  load_items(rows);
  return {std::make_shared<Element>(Element{gather_role(rows, &Element::x),
                                            gather_role(rows, &Element::y),
                                            gather_role(rows, &Element::sample_weight)})};
}

std::span<Item> read_items(Reader& reader, int64_t count, std::vector<Item>& items) {
  int64_t found = 0;
  for (; found < count; ++found) {
    if (found == std::ssize(items)) items.emplace_back();
    if (!reader.next(items[found])) break;
  }
  return std::span(items).first(found);
}

int64_t skip_batches(Reader& rows, int64_t count, int64_t size, bool drop_remainder) {
  const int64_t most = std::max<int64_t>(1, INT64_MAX / 2 / size);
  return count_batches(rows.skip(std::min(count, most) * size), size, drop_remainder);
}

int64_t count_batches(int64_t rows, int64_t size, bool drop_remainder) {
  if (rows < 0) return rows;
  return rows / size + (!drop_remainder && rows % size != 0 ? 1 : 0);
}

}  // namespace lockstep
