#pragma once

#include "io/file.h"

namespace lockstep {

struct NpyHeader {
  Shape shape;
  DType dtype;
  bool big_endian;
  bool column_major;
};

/// Leaves the stream at the first value.
NpyHeader read_npy_header(ByteStream& stream);

/// Puts values that were read in column-major order into row-major order.
Array from_column_major(const Array& stored);

}  // namespace lockstep
