#include "core/fail.h"
#include "io/file.h"
#include "io/limits.h"

namespace lockstep {
namespace {

DType idx_dtype(int code) {
  switch (code) {
    case 0x08: return DType::UInt8;
    case 0x09: return DType::Int8;
    case 0x0B: return DType::Int16;
    case 0x0C: return DType::Int32;
    case 0x0D: return DType::Float32;
    case 0x0E: return DType::Float64;
    default: fail("it is not an IDX file: its type code is {}", code);
  }
}

}  // namespace

Array load_idx(const std::string& path) {
  return with_context("cannot read " + path, [&] {
    const std::shared_ptr<const RandomFile> file = open_random(path);
    const auto stream =
        read_prefix(*file, 2) == "\x1f\x8b" ? inflated(stream_of(file)) : stream_of(file);
    const auto header = read_values(*stream, {4}, DType::UInt8, true).to_vector<int>();
    require(header[0] == 0 && header[1] == 0, "it is not an IDX file");
    const DType dtype = idx_dtype(header[2]);
    const auto sizes = read_values(*stream, {header[3]}, DType::UInt32, true).to_vector<int64_t>();
    const Shape shape(sizes.begin(), sizes.end());
    require(static_cast<uint64_t>(shape.elements()) <= most_expanded(file->size()) / size_of(dtype),
            "it is cut short, or expands too far: it claims shape {} in {} bytes", shape,
            file->size());
    Array array = read_values(*stream, shape, dtype, true);
    // Reading to the end checks the gzip checksum.
    char beyond = 0;
    require(stream->read_up_to(&beyond, 1) == 0, "it holds more than its shape, {}", shape);
    return array;
  });
}

}  // namespace lockstep
