#include <bit>

#include "core/fail.h"
#include "data/readers/file_rows.h"
#include "data/source.h"
#include "io/npy.h"
#include "io/scratch_file.h"
#include "lockstep/readers.h"

namespace lockstep {
namespace {

/// A row of a column-major file is spread over all of it, so the rows are put together once.
std::shared_ptr<RandomFile> row_major_copy(const RandomFile& file, uint64_t offset,
                                           const NpyHeader& header) {
  constexpr int64_t kBlockBytes = 4 << 20;
  const int64_t rows = header.shape[0];
  const int64_t columns = header.shape.elements() / rows;
  const auto width = static_cast<int64_t>(size_of(header.dtype));
  const int64_t block_rows = std::max<int64_t>(1, kBlockBytes / (columns * width));
  auto copy = std::make_shared<ScratchFile>();
  for (int64_t first = 0; first < rows; first += block_rows) {
    const int64_t count = std::min(block_rows, rows - first);
    const Array block = Array::uninitialized(header.shape.with(0, count), header.dtype);
    if (count == rows) file.read_at(offset, block.bytes(), block.byte_size());
    for (int64_t column = 0; column < columns && count < rows; ++column) {
      file.read_at(offset + (column * rows + first) * width, block.bytes() + column * count * width,
                   count * width);
    }
    copy->append(from_column_major(block).bytes(), block.byte_size());
  }
  return copy;
}

class NpyFile {
 public:
  explicit NpyFile(const std::string& path) : path_(path), file_(open_random(path)) {
    const std::unique_ptr<ByteStream> stream = stream_of(file_);
    header_ = read_npy_header(*stream);
    const Shape& shape = header_.shape;
    require(!shape.empty(), "it holds a single number, with no rows");
    row_shape_ = shape.axes(1, shape.rank());
    require(row_shape_.elements() > 0, "its rows are empty: the shape is {}", shape);
    const size_t width = size_of(header_.dtype);
    require(static_cast<uint64_t>(shape.elements()) <= stream->most_remaining() / width,
            "it is cut short: too few bytes remain for {} values of shape {}", header_.dtype,
            shape);
    const uint64_t offset = file_->size() - stream->most_remaining();
    const size_t row_bytes = row_shape_.elements() * width;
    if (header_.column_major && shape[0] > 0 && row_bytes > width) {
      rows_ =
          std::make_unique<FileRows>(row_major_copy(*file_, offset, header_), 0, row_bytes, true);
    } else {
      rows_ = std::make_unique<FileRows>(file_, offset, row_bytes, is_local(path));
    }
  }

  const std::string& path() const { return path_; }
  int64_t count() const { return header_.shape[0]; }

  Array read(int64_t index) const {
    Array row = Array::uninitialized(row_shape_, header_.dtype);
    try {
      rows_->read(index, row.bytes());
    } catch (const Error& error) {
      fail("cannot read {}: {}", path_, error.what());
    }
    if (header_.big_endian != (std::endian::native == std::endian::big)) {
      const size_t width = size_of(header_.dtype);
      for (size_t i = 0; i < row.byte_size(); i += width)
        std::reverse(row.bytes() + i, row.bytes() + i + width);
    }
    return row;
  }

  std::string describe(Digest& digest) const {
    with_context("cannot read " + path_, [&] { add_file(digest, *file_, 1 << 20); });
    return text("{} {}, ", row_shape_, header_.dtype);
  }

 private:
  std::string path_;
  std::shared_ptr<const RandomFile> file_;
  NpyHeader header_{};
  Shape row_shape_;
  std::unique_ptr<FileRows> rows_;
};

struct NpyRows : LazyRows {
  Element read(int64_t row) const override {
    return files.map([&](const auto& file) { return file->read(row); });
  }
  int concurrency() const override { return is_remote ? kRequestsAtOnce : 1; }

  Labelled<std::shared_ptr<NpyFile>> files;
  bool is_remote = false;
};

}  // namespace

Dataset read_npy(const Labelled<std::string>& paths) {
  require(!paths.x.empty(), "read_npy needs a file for x");
  const auto rows = std::make_shared<NpyRows>();
  rows->files = paths.map([](const std::string& path) {
    return with_context("cannot read " + path, [&] { return std::make_shared<NpyFile>(path); });
  });
  const NpyFile& first = *rows->files.x[0];
  rows->files.for_each([&](const auto& file) {
    require(file->count() == first.count(), "the row counts differ: {} has {} rows, but {} has {}",
            first.path(), first.count(), file->path(), file->count());
    rows->is_remote = rows->is_remote || !is_local(file->path());
  });
  return dataset_of_rows(
      {Item{.row = 0, .lazy = rows}, first.count()}, "npy files",
      [rows] {
        std::string description;
        Digest digest;
        rows->files.for_each([&](const auto& file) { description += file->describe(digest); });
        return description + digest.text();
      },
      [paths](Digest& digest) {
        paths.for_each([&](const std::string& path) { digest.add_files({path}); });
      });
}

}  // namespace lockstep
