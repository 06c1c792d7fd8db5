#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "core/convert.h"
#include "core/fail.h"

namespace lockstep {
namespace {

constexpr size_t kCacheLine = 64;
constexpr int64_t kMostElements = int64_t{1} << 48;

// Kernels sweep large arrays, and with small pages they spend much of that on address translation.
void ask_for_huge_pages(void* block, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes < 2 * kHugePage) return;
  const size_t page = sysconf(_SC_PAGESIZE);
  if (std::align(page, page, block, bytes) != nullptr)
    madvise(block, bytes / page * page, MADV_HUGEPAGE);
}

// malloc with manual alignment: aligned_alloc is several times slower for the small arrays that
// a fast step makes.
std::shared_ptr<std::byte> allocate(const Array& array) {
  const size_t bytes = array.byte_size();
  size_t space = bytes + kArraySlack + kCacheLine;
  void* const block = std::malloc(space);
  if (block == nullptr) {
    fail("out of memory: {} values of shape {} need {:.1f} MiB", array.dtype(), array.shape(),
         static_cast<double>(bytes) / (1 << 20));
  }
  ask_for_huge_pages(block, space);
  void* aligned = block;
  std::align(kCacheLine, bytes + kArraySlack, aligned, space);
  return {static_cast<std::byte*>(aligned), [block](std::byte*) { std::free(block); }};
}

}  // namespace

Array Array::of_texts(std::vector<std::string> texts, const Shape& shape) {
  Array array;
  array.size_ = std::ssize(texts);
  array.shape_ = resolve_reshape({array.size_}, shape);
  array.dtype_ = DType::String;
  // An array without memory would be undefined.
  texts.reserve(1);
  const auto owner = std::make_shared<std::vector<std::string>>(std::move(texts));
  array.data_ = {owner, reinterpret_cast<std::byte*>(owner->data())};
  return array;
}

const std::string* Array::texts() const {
  require(defined() && dtype_ == DType::String, "expected text, got {}", dtype_);
  return reinterpret_cast<const std::string*>(data_.get());
}

// Texts cannot be copied as bytes, so all code that would do so stops here.
Array Array::uninitialized(const Shape& shape, DType dtype) {
  if (dtype == DType::String) refuse_text();
  Array array;
  array.shape_ = shape;
  array.size_ = shape.elements();
  require(array.size_ < kMostElements, "an array of shape {} is too large", shape);
  array.dtype_ = dtype;
  array.data_ = allocate(array);
  return array;
}

Array Array::copy_of(const void* values, DType dtype, const Shape& shape) {
  Array array = uninitialized(shape, dtype);
  if (array.size_ > 0) std::memcpy(array.bytes(), values, array.byte_size());
  return array;
}

Array Array::zeros(const Shape& shape, DType dtype) {
  if (dtype == DType::String) return of_texts(std::vector<std::string>(shape.elements()), shape);
  Array array = uninitialized(shape, dtype);
  std::memset(array.bytes(), 0, array.byte_size());
  return array;
}

Array Array::full(const Shape& shape, double value, DType dtype) {
  Array array = uninitialized(shape, dtype);
  if (array.size_ == 0) return array;
  convert_values(reinterpret_cast<const std::byte*>(&value), DType::Float64, array.bytes(), dtype,
                 1);
  for (size_t filled = size_of(dtype); filled < array.byte_size(); filled *= 2) {
    std::memcpy(array.bytes() + filled, array.bytes(),
                std::min(filled, array.byte_size() - filled));
  }
  return array;
}

void Array::expect_dtype(DType dtype) const {
  require(defined(), "the array is undefined");
  require(dtype == dtype_, "the array holds {}, not {}; convert it with astype", dtype_, dtype);
}

double Array::item() const {
  require(size_ == 1, "expected an array of one element, got shape {}", shape_);
  double value = 0;
  convert_values(bytes(), dtype_, reinterpret_cast<std::byte*>(&value), DType::Float64, 1);
  return value;
}

Array Array::astype(DType dtype) const {
  require(defined(), "the array is undefined");
  if (dtype == dtype_) return *this;
  if (dtype_ == DType::String) refuse_text();
  require(dtype != DType::String, "expected text, got {}", dtype_);
  Array converted = uninitialized(shape_, dtype);
  convert_values(bytes(), dtype_, converted.bytes(), dtype, size_);
  return converted;
}

Array Array::reshape(const Shape& shape) const {
  Array view = *this;
  view.shape_ = resolve_reshape(shape_, shape);
  return view;
}

Array Array::rows(int64_t first, int64_t last) const {
  require(!shape_.empty() && first >= 0 && first <= last && last <= shape_[0],
          "an array of shape {} has no rows {} to {}", shape_, first, last);
  const int64_t row_size = shape_[0] == 0 ? 0 : size_ / shape_[0];
  Array view = *this;
  view.shape_[0] = last - first;
  view.size_ = (last - first) * row_size;
  view.data_ = {data_, bytes() + first * row_size * size_of(dtype_)};
  return view;
}

Array Array::row(int64_t index) const {
  Array view = rows(index, index + 1);
  view.shape_.erase(view.shape_.begin());
  return view;
}

Array Array::clone() const {
  if (dtype_ == DType::String) return of_texts({texts(), texts() + size_}, shape_);
  return defined() ? copy_of(bytes(), dtype_, shape_) : Array();
}

Array concatenate(const std::vector<Array>& arrays) {
  require(!arrays.empty(), "concatenate needs at least one array");
  const Array& first = arrays.front();
  int64_t rows = 0;
  for (const Array& array : arrays) {
    require(array.dtype() == first.dtype() &&
                compatible(array.shape(), first.shape().with(0, kUnknown)),
            "cannot join the rows of {} {} and {} {}", first.dtype(), first.shape(), array.dtype(),
            array.shape());
    rows += array.shape()[0];
  }
  if (first.dtype() == DType::String) {
    std::vector<std::string> texts;
    for (const Array& array : arrays)
      texts.insert(texts.end(), array.texts(), array.texts() + array.size());
    return Array::of_texts(std::move(texts), first.shape().with(0, rows));
  }
  Array joined = Array::uninitialized(first.shape().with(0, rows), first.dtype());
  std::byte* out = joined.bytes();
  for (const Array& array : arrays) out = std::copy_n(array.bytes(), array.byte_size(), out);
  return joined;
}

}  // namespace lockstep
