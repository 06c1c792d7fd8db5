#pragma once

#include <functional>

#include "io/file.h"

namespace lockstep {

/// An array that stays in a file or on a device until it is needed, so that a model passes through
/// memory one array at a time.
struct LazyArray {
  LazyArray(Shape its_shape, DType its_dtype, std::function<Array()> loader)
      : shape(std::move(its_shape)), dtype(its_dtype), load(std::move(loader)) {}
  LazyArray(const Array& array)
      : LazyArray(array.shape(), array.dtype(), [array] { return array; }) {}

  /// The value that a variable has when it is loaded.
  template <class Variable>
  static LazyArray value_of(const Variable& variable) {
    return {variable.shape(), variable.dtype(), [variable] { return variable.value(); }};
  }
  /// Values in this machine's byte order. Each load gives an array of its own.
  static LazyArray in_file(std::shared_ptr<const RandomFile> file, uint64_t offset,
                           const Shape& shape, DType dtype) {
    return {shape, dtype, [file = std::move(file), offset, shape, dtype] {
              Array array = Array::uninitialized(shape, dtype);
              file->read_at(offset, array.bytes(), array.byte_size());
              return array;
            }};
  }

  LazyArray astype(DType other) const {
    return {shape, other, [given = load, other] { return given().astype(other); }};
  }
  uint64_t byte_size() const { return shape.elements() * size_of(dtype); }

  Shape shape;
  DType dtype;
  std::function<Array()> load;
};

}  // namespace lockstep
