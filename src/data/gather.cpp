#include "data/gather.h"

#include <mutex>
#include <thread>

#include "core/fail.h"
#include "core/picked_rows.h"

namespace lockstep {
namespace {

using Role = Arrays Element::*;

std::span<const int64_t> example_shape(const Item& item, const Array& array) {
  return std::span(array.shape()).subspan(item.row < 0 ? 0 : 1);
}

const Array& array_of(const Item& item, Role role, size_t index) {
  return (item.whole.get()->*role)[index];
}

void require_alike(std::span<const Item> items, Role role, size_t index) {
  const Array& first = array_of(items[0], role, index);
  const auto example = example_shape(items[0], first);
  for (const Item& item : items) {
    if (item.whole == items[0].whole) continue;
    require((item.whole.get()->*role).size() == (items[0].whole.get()->*role).size(),
            "batch: the elements hold different numbers of arrays");
    const Array& array = array_of(item, role, index);
    const auto other = example_shape(item, array);
    if (array.dtype() != first.dtype() || !std::ranges::equal(example, other)) {
      fail("batch: the elements differ: one is {} {}, another {} {}", first.dtype(),
           Shape(example.begin(), example.end()), array.dtype(), Shape(other.begin(), other.end()));
    }
  }
}

void copy_items(std::span<const Item> items, Role role, size_t index, size_t row_bytes,
                std::byte* to) {
  const auto row_of = [&](const Item& item) {
    return array_of(item, role, index).bytes() + std::max<int64_t>(item.row, 0) * row_bytes;
  };
  // Shuffled rows are far apart, so ask for them all before waiting for the first.
  for (const Item& item : items) {
    __builtin_prefetch(row_of(item));
    __builtin_prefetch(row_of(item) + row_bytes - 1);
  }
  copy_far_rows([&](size_t i) { return row_of(items[i]); }, row_bytes, items.size(), items.size(),
                to);
}

Array gather_texts(std::span<const Item> items, Role role, size_t index, const Shape& shape) {
  const int64_t width = shape.elements() / shape[0];
  std::vector<std::string> texts;
  texts.reserve(shape.elements());
  for (const Item& item : items) {
    const std::string* const row =
        array_of(item, role, index).texts() + std::max<int64_t>(item.row, 0) * width;
    texts.insert(texts.end(), row, row + width);
  }
  return Array::of_texts(std::move(texts), shape);
}

Array gather_rows(std::span<const Item> items, Role role, size_t index) {
  require_alike(items, role, index);
  const Array& first = array_of(items[0], role, index);
  const auto example = example_shape(items[0], first);
  Shape shape(example.size() + 1, std::ssize(items));
  std::copy(example.begin(), example.end(), shape.begin() + 1);
  if (first.dtype() == DType::String) return gather_texts(items, role, index, shape);
  Array batch = Array::uninitialized(shape, first.dtype());
  const size_t row_bytes = batch.byte_size() / items.size();
  if (row_bytes == 0) return batch;
  copy_items(items, role, index, row_bytes, batch.bytes());
  return batch;
}

Arrays gather_role(std::span<const Item> items, Role role) {
  size_t index = 0;
  return (items[0].whole.get()->*role).map([&](const Array&) {
    return gather_rows(items, role, index++);
  });
}

}  // namespace

void for_each_index(int64_t count, int threads, const std::function<void(int64_t)>& action) {
  std::atomic<int64_t> taken = 0;
  std::mutex mutex;
  int64_t first_failure = count;
  std::exception_ptr error;
  const auto work = [&] {
    for (int64_t i = 0; (i = taken++) < count;) {
      try {
        action(i);
      } catch (...) {
        taken = count;
        const std::lock_guard lock(mutex);
        if (i < first_failure) error = std::current_exception();
        first_failure = std::min(first_failure, i);
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int i = 1; i < std::min<int64_t>(threads, count); ++i) helpers.emplace_back(work);
    work();
  }
  if (error) std::rethrow_exception(error);
}

void load_items(std::span<Item> items) {
  int threads = 0;
  for (const Item& item : items) {
    if (item.lazy) threads = std::max(threads, item.lazy->concurrency());
  }
  if (threads > 0) for_each_index(std::ssize(items), threads, [&](int64_t i) { items[i].load(); });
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
