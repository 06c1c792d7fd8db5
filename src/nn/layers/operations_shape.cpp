#include <numeric>

#include "nn/layers/operations.h"

namespace lockstep {
namespace {

/// Python's x[start:stop:step].
Tensor python_slice(const Tensor& x, int axis, const Config& bounds) {
  const int64_t size = x.dim(axis);
  const int64_t step = bounds["step"].is_null() ? 1 : bounds["step"].integer();
  require(step != 0 && step >= -INT32_MAX, "a slice cannot have a step of {}", step);
  // Position i of an axis is position -1 - i of the flipped one, from whichever end it counts.
  const auto bound = [&](const char* key, int64_t otherwise) {
    if (bounds[key].is_null()) return otherwise;
    return step > 0 ? bounds[key].integer() : -1 - bounds[key].integer();
  };
  Tensor ordered = step > 0 ? x : flip(x, axis);
  const int64_t start = bound("start", 0);
  const int64_t stop = bound("stop", size);
  if (start == 0 && stop >= size && std::abs(step) == 1) return ordered;
  return slice(ordered, axis, start, stop, std::abs(step));
}

/// One position, with its axis kept.
Tensor position_along(const Tensor& x, int axis, int64_t index) {
  const int64_t size = x.dim(axis);
  require(index >= -size && index < size, "the index {} is outside axis {} of {}", index, axis,
          x.shape());
  const int64_t start = index < 0 ? index + size : index;
  return slice(x, axis, start, start + 1);
}

Tensors index_operation(const OperationCall& call) {
  const auto is_ellipsis = [](const Config& key) {
    return key["class_name"] == Config("__ellipsis__");
  };
  const std::vector<Config> keys =
      call.argument(1).is_list() ? call.argument(1).items() : std::vector{call.argument(1)};
  const auto count = [&](const auto& predicate) {
    return static_cast<int>(std::count_if(keys.begin(), keys.end(), predicate));
  };
  const int lists = count([](const Config& key) { return key.is_list(); });
  require(lists == 0 || lists + count([](const Config& key) { return key.is_number(); }) == 1,
          "a list of indices can be combined only with slices, got {}", call.argument(1));
  Tensor x = call.tensor();
  const int unnamed =
      x.rank() - count([&](const Config& key) { return !key.is_null() && !is_ellipsis(key); });
  require(unnamed >= 0, "{} has too many indices for shape {}", call.argument(1), x.shape());
  int axis = 0;
  for (const Config& key : keys) {
    if (is_ellipsis(key)) {
      axis += unnamed;
    } else if (key.is_null()) {
      x = expand_dims(x, axis++);
    } else if (key.is_number()) {
      x = squeeze(position_along(x, axis, key.integer()), axis);
    } else if (key.is_list()) {
      std::vector<Tensor> picked;
      for (const Config& index : key.items())
        picked.push_back(position_along(x, axis, index.integer()));
      x = concatenate(picked, axis++);
    } else {
      require(key["class_name"] == Config("__slice__"), "indexing by a tensor is not supported");
      x = python_slice(x, axis++, key["config"]);
    }
  }
  return x;
}

Tensors expand_operation(const OperationCall& call) {
  Tensor x = call.tensor();
  Axes axes = call.axes();
  for (int& axis : axes) axis = normalize_axis(axis, x.rank() + count_of(axes));
  std::sort(axes.begin(), axes.end());
  for (const int axis : axes) x = expand_dims(x, axis);
  return x;
}

Tensors squeeze_operation(const OperationCall& call) {
  Tensor x = call.tensor();
  Axes axes = call.axes();
  for (int& axis : axes) axis = normalize_axis(axis, x.rank());
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (axes.empty() ? x.dim(axis) == 1 : contains(axes, axis)) x = squeeze(x, axis);
  }
  return x;
}

Tensors swap_operation(const OperationCall& call) {
  const Tensor x = call.tensor();
  Axes order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[normalize_axis(call.axis("axis1"), x.rank())],
            order[normalize_axis(call.axis("axis2"), x.rank())]);
  return transpose(x, order);
}

Tensors flip_operation(const OperationCall& call) {
  Tensor x = call.tensor();
  for (int axis = 0; call.axes().empty() && axis < x.rank(); ++axis) x = flip(x, axis);
  for (const int axis : call.axes()) x = flip(x, axis);
  return x;
}

Tensors split_operation(const OperationCall& call) {
  const Tensor x = call.tensor();
  const Config& cuts = call.settings["indices_or_sections"];
  if (cuts.is_number()) return split(x, detail::decode<int>(cuts), call.axis());
  Tensors parts;
  int64_t start = 0;
  for (const Config& cut : cuts.items()) {
    parts.add(slice(x, call.axis(), start, cut.integer()));
    start = cut.integer();
  }
  parts.add(slice(x, call.axis(), start, x.dim(call.axis())));
  return parts;
}

Tensors tile_operation(const OperationCall& call) {
  Tensor x = call.tensor();
  const Axes repeats = call.axes("repeats");
  while (x.rank() < count_of(repeats)) x = expand_dims(x, 0);
  for (int i = 0; i < count_of(repeats); ++i) {
    const int axis = x.rank() - count_of(repeats) + i;
    if (repeats[i] != 1)
      x = reshape(repeat_each(expand_dims(x, axis), axis, repeats[i]), x.shape().with(axis, -1));
  }
  return x;
}

Tensors pad_operation(const OperationCall& call) {
  call.expect("mode", "constant");
  const Config& value = call.options.arguments["constant_values"];
  require(call.inputs.size() == 1 && call.options.tensors.empty(),
          "only padding with a constant is supported");
  const Config& widths = call.settings["pad_width"];
  const auto padded = [&](Tensor x) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Size2 ends = Size2::from_config(widths.at(widths.items().size() == 1 ? 0 : axis));
      if (ends[0] != 0 || ends[1] != 0) x = pad(x, axis, ends[0], ends[1]);
    }
    return x;
  };
  if (value.is_null()) return padded(call.tensor());
  return where(padded(ones_like(call.tensor())) > 0, padded(call.tensor()), value.number());
}

}  // namespace

OperationTable shape_operations() {
  using C = const OperationCall&;
  return {
      {"GetItem", index_operation},
      {"ExpandDims", expand_operation},
      {"Squeeze", squeeze_operation},
      {"Reshape",
       [](C c) -> Tensors {
         return reshape(c.tensor(), detail::decode<Shape>(c.settings["newshape"]));
       }},
      {"BroadcastTo",
       [](C c) -> Tensors {
         Shape shape = detail::decode<Shape>(c.settings["shape"]);
         for (int axis = -std::min(shape.rank(), c.tensor().rank()); axis < 0; ++axis) {
           if (shape.dim(axis) == kUnknown) shape = shape.with(axis, c.tensor().dim(axis));
         }
         return broadcast_to(c.tensor(), shape);
       }},
      {"Transpose", [](C c) -> Tensors { return transpose(c.tensor(), c.axes("axes")); }},
      {"Swapaxes", swap_operation},
      {"Moveaxis",
       [](C c) -> Tensors {
         return moveaxis(c.tensor(), c.axis("source"), c.axis("destination"));
       }},
      {"Flip", flip_operation},
      {"Concatenate", [](C c) -> Tensors { return concatenate(c.list(), c.axis()); }},
      {"Stack", [](C c) -> Tensors { return stack(c.list(), c.axis()); }},
      {"Split", split_operation},
      {"Repeat",
       [](C c) -> Tensors {
         return repeat_each(c.tensor(), c.axis(), c.settings["repeats"].integer());
       }},
      {"Tile", tile_operation},
      {"Pad", pad_operation},
  };
}

}  // namespace lockstep
