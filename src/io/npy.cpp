#include "io/npy.h"

#include <bit>
#include <charconv>

#include "core/dtypes.h"
#include "core/fail.h"
#include "core/strided.h"
#include "io/zip.h"

namespace lockstep {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// NumPy's kind and size, such as "f4".
std::string numpy_code(DType dtype) {
  return text("{}{}", dtype == DType::BFloat16 ? 'V' : to_string(dtype).front(), size_of(dtype));
}

/// What follows `key` in the header, which is a Python dict.
std::string_view header_value(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  require(colon != std::string_view::npos, "its header has no {}", key);
  return header.substr(std::min(header.size(), header.find_first_not_of(' ', colon + 1)));
}

DType parse_descr(std::string_view descr) {
  require(descr.size() > 3 && descr[0] != '[',
          "it holds records; only arrays of numbers can be read");
  const std::string_view code = descr.substr(2, descr.find(descr[0], 2) - 2);
  for (int i = 0; i <= static_cast<int>(DType::Float64); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (dtype != DType::BFloat16 && numpy_code(dtype) == code) return dtype;
  }
  fail("its dtype is '{}'; only arrays of real numbers can be read, not text or Python objects",
       code.substr(0, 20));
}

Shape parse_shape(std::string_view tuple) {
  require(tuple.starts_with('(') && contains(tuple, ')'), "its header has no valid shape");
  tuple = tuple.substr(1, tuple.find(')') - 1);
  constexpr int kMostAxes = 64;
  Shape shape;
  for (size_t at = 0; (at = tuple.find_first_not_of(" ,L", at)) != std::string_view::npos;) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(tuple.data() + at, tuple.data() + tuple.size(), size);
    require(error == std::errc() && size >= 0 && shape.rank() < kMostAxes,
            "its header has no valid shape");
    shape.push_back(size);
    at = end - tuple.data();
  }
  return shape;
}

Array read_npy(ByteStream& stream) {
  const NpyHeader header = read_npy_header(stream);
  const Array array = read_values(stream, header.shape, header.dtype, header.big_endian);
  return header.column_major ? from_column_major(array) : array;
}

SharedFile encode_npy(const Array& given) {
  if (given.dtype() == DType::String) refuse_text();
  const Array array =
      given.astype(given.dtype() == DType::BFloat16 ? DType::Float32 : given.dtype());
  std::string header = text("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
                            std::endian::native == std::endian::big ? '>' : '<',
                            numpy_code(array.dtype()), array.shape());
  constexpr int kPreamble = 10;
  header.resize(round_up(std::ssize(header) + kPreamble + 1, 64) - kPreamble, ' ');
  header.back() = '\n';
  std::string bytes(kNpyMagic);
  bytes += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  const auto file = std::make_shared<JoinedFile>();
  file->add(bytes + header);
  file->add(LazyArray(array));
  return file;
}

}  // namespace

NpyHeader read_npy_header(ByteStream& stream) {
  require(stream.most_remaining() >= 8 && stream.read_text(6) == kNpyMagic,
          "it is not a NumPy .npy file");
  const int version = stream.read_text(2)[0];
  require(version >= 1 && version <= 3, "its .npy version is {}; 1 to 3 can be read", version);
  size_t length = 0;
  int shift = 0;
  for (const char byte : stream.read_text(version == 1 ? 2 : 4)) {
    length |= size_t{static_cast<unsigned char>(byte)} << std::exchange(shift, shift + 8);
  }
  constexpr size_t kLongestHeader = 1 << 16;
  require(length <= kLongestHeader, "its header claims {} bytes; the limit is {}", length,
          kLongestHeader);
  const std::string header = stream.read_text(length);
  const std::string_view descr = header_value(header, "descr");
  const DType dtype = parse_descr(descr);
  return {parse_shape(header_value(header, "shape")), dtype, descr[1] == '>',
          header_value(header, "fortran_order").starts_with("True")};
}

Array from_column_major(const Array& stored) {
  const Shape& shape = stored.shape();
  Shape strides = strides_of({shape.rbegin(), shape.rend()});
  std::reverse(strides.begin(), strides.end());
  Array array = Array::uninitialized(shape, stored.dtype());
  const size_t width = size_of(stored.dtype());
  std::byte* out = array.bytes();
  for_each_index(shape, [&](const Shape& index) {
    out = std::copy_n(stored.bytes() + offset_of(index, strides) * width, width, out);
  });
  return array;
}

Array load_npy(const std::string& path) {
  return with_context("cannot read " + path, [&] { return read_npy(*open_file(path)); });
}

Arrays load_npz(const std::string& path) {
  return with_context("cannot read " + path, [&] {
    const std::shared_ptr<const RandomFile> file = open_random(path);
    require(looks_like_zip(read_prefix(*file, 4)),
            "it is not a NumPy .npz file; numpy.savez writes one");
    const ZipReader archive(file);
    Arrays arrays;
    for (const std::string& entry : archive.names()) {
      if (!entry.ends_with(".npy")) continue;
      const std::string name = entry.substr(0, entry.size() - 4);
      arrays.add(name, with_context(text("array \"{}\"", name),
                                    [&] { return read_npy(*archive.open(entry)); }));
    }
    return arrays;
  });
}

void save_npy(const std::string& path, const Array& array) { write_file(path, *encode_npy(array)); }

void save_npz(const std::string& path, const Arrays& arrays) {
  require(!arrays.empty() && arrays.names().size() == arrays.size(),
          "cannot write {}: an .npz needs arrays with names", path);
  std::vector<std::pair<std::string, SharedFile>> entries;
  for (size_t i = 0; i < arrays.size(); ++i)
    entries.emplace_back(arrays.names()[i] + ".npy", encode_npy(arrays[i]));
  write_file(path, *zip_of(entries));
}

}  // namespace lockstep
