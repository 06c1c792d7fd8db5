#include <cmath>
#include <numeric>

#include "backend/reference/kernels.h"
#include "core/strided.h"

namespace lockstep::reference {
namespace {

/// Calls `visit(position in the table, position in the rows, count)` for each run of elements.
template <class Visit>
void for_each_looked_up(const Task& task, const Shape& table, const Visit& visit) {
  const auto [axis, batch_axes, size] = task.node.get<LookupSpec>();
  const int64_t batches = table.axes(0, batch_axes).elements();
  const int64_t planes = table.axes(batch_axes, axis).elements();
  const int64_t run = table.axes(axis + 1, table.rank()).elements();
  const int64_t count = task.inputs[1].size() / batches;
  const auto* const indices = reinterpret_cast<const int32_t*>(task.inputs[1].data);
  for (int64_t plane = 0; plane < batches * planes; ++plane) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = std::clamp<int64_t>(indices[plane / planes * count + i], 0, size - 1);
      visit((plane * size + index) * run, (plane * count + i) * run, run);
    }
  }
}

void gather_runs(const Task& task) {
  const View& table = task.inputs[0];
  const int64_t width = table.width();
  for_each_looked_up(task, table.shape(), [&](int64_t from, int64_t to, int64_t count) {
    std::copy_n(table.data + from * width, count * width, task.output.data + to * width);
  });
}

template <class T>
void scatter_runs(const Task& task) {
  const bool sums = task.node.op == Op::ScatterAdd;
  const std::vector<T> rows = load<T>(task.inputs[0]);
  std::vector<T> table(task.output.size(), identity_of<T>(sums, task.output.type.dtype));
  for_each_looked_up(task, task.output.shape(), [&](int64_t to, int64_t from, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      T& total = table[to + i];
      total = sums ? plus(total, rows[from + i]) : larger(total, rows[from + i]);
    }
  });
  store(table, task.output);
}

/// Calls `visit(place in the whole, place in the block, bytes)` for each run of the block.
template <class Visit>
void for_each_block_run(const Task& task, const View& block, const Visit& visit) {
  const Axes& axes = task.node.get<BlockSpec>().axes;
  const Shape& whole = task.inputs[0].shape();
  const Shape strides = strides_of(whole);
  int64_t first = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t start = load<int64_t>(task.inputs[task.inputs.size() - axes.size() + i]).front();
    first +=
        std::clamp<int64_t>(start, 0, whole[axes[i]] - block.shape()[axes[i]]) * strides[axes[i]];
  }
  const int64_t bytes = block.shape().axes(axes.back(), whole.rank()).elements() * block.width();
  int64_t done = 0;
  for_each_index(block.shape().axes(0, axes.back()), [&](const Shape& index) {
    visit((first + offset_of(index, strides)) * block.width(), done++ * bytes, bytes);
  });
}

void read_block(const Task& task) {
  for_each_block_run(task, task.output, [&](int64_t whole, int64_t block, int64_t bytes) {
    std::copy_n(task.inputs[0].data + whole, bytes, task.output.data + block);
  });
}

void write_block(const Task& task) {
  if (task.output.data != task.inputs[0].data)
    std::copy_n(task.inputs[0].data, byte_size(task.output.type), task.output.data);
  for_each_block_run(task, task.inputs[1], [&](int64_t whole, int64_t block, int64_t bytes) {
    std::copy_n(task.inputs[1].data + block, bytes, task.output.data + whole);
  });
}

template <class T>
void sort_lines(const Task& task) {
  const SortSpec spec = task.node.get<SortSpec>();
  const int64_t length = task.inputs[0].shape().back();
  std::vector<int32_t> order(length);
  for (int64_t line = 0; line < task.output.size() / spec.count; ++line) {
    const std::vector<T> keys = load<T>(task.inputs[0], line * length, length);
    const auto is_less = [&](int32_t i, int32_t j) {
      return keys[i] < keys[j] || (std::isnan(keys[j]) && !std::isnan(keys[i]));
    };
    const auto comes_first = [&](int32_t i, int32_t j) {
      if (is_less(i, j)) return !spec.descending;
      return is_less(j, i) ? spec.descending : i < j;
    };
    std::iota(order.begin(), order.end(), 0);
    std::nth_element(order.begin(), order.begin() + spec.count, order.end(), comes_first);
    std::sort(order.begin(), order.begin() + spec.count, comes_first);
    std::copy_n(order.begin(), spec.count,
                reinterpret_cast<int32_t*>(task.output.data) + line * spec.count);
  }
}

}  // namespace

bool compute_indexing(const Task& task) {
  switch (task.node.op) {
    case Op::Gather: gather_runs(task); return true;
    case Op::ScatterAdd:
    case Op::ScatterMax:
      with_number_type(task.output.type.dtype, [&]<class T>(T) { scatter_runs<T>(task); });
      return true;
    case Op::DynamicSlice: read_block(task); return true;
    case Op::DynamicUpdate: write_block(task); return true;
    case Op::ArgSort:
      with_number_type(task.inputs[0].type.dtype, [&]<class T>(T) { sort_lines<T>(task); });
      return true;
    default: return false;
  }
}

}  // namespace lockstep::reference
