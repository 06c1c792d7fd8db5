#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace lockstep {

/// Arrays hold any of these, and tensors all but String.
enum class DType : std::uint8_t {
  Bool,
  Int8,
  UInt8,
  Int16,
  UInt16,
  Int32,
  UInt32,
  Int64,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  String,
};

std::string to_string(DType dtype);
/// The numeric dtype with this NumPy name, such as "float32".
DType parse_dtype(std::string_view name);
std::size_t size_of(DType dtype);
constexpr bool is_float(DType dtype) { return dtype >= DType::Float16 && dtype <= DType::Float64; }

template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "arrays hold numbers of up to 64 bits");
  constexpr bool kSigned = std::is_signed_v<T>;
  if (std::is_same_v<T, bool>) return DType::Bool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  if (sizeof(T) == 1) return kSigned ? DType::Int8 : DType::UInt8;
  if (sizeof(T) == 2) return kSigned ? DType::Int16 : DType::UInt16;
  if (sizeof(T) == 4) return kSigned ? DType::Int32 : DType::UInt32;
  return kSigned ? DType::Int64 : DType::UInt64;
}

/// A size that the data decides: Keras's `None`.
inline constexpr std::int64_t kUnknown = -1;

/// The size of each axis, outermost first.
struct Shape : std::vector<std::int64_t> {
  using std::vector<std::int64_t>::vector;

  int rank() const { return static_cast<int>(size()); }
  /// The size of an axis. Negative axes count from the end.
  std::int64_t dim(int axis) const;
  std::int64_t elements() const;
  /// This shape with one axis resized.
  Shape with(int axis, std::int64_t size) const;
  /// The axes from `first` up to, but without, `last`.
  Shape axes(int first, int last) const;
};

/// The axes of `a`, then those of `b`.
Shape operator+(const Shape& a, const Shape& b);
std::string to_string(const Shape& shape);

/// A row-major block of numbers or texts on the host. Copies share their memory; `clone` does not.
class Array {
 public:
  Array() = default;

  /// Copies `values` into an array of one axis.
  template <class T>
  explicit Array(const std::vector<T>& values) : Array(values, {std::ssize(values)}) {}

  /// Copies `values` into an array of the given shape.
  template <class T>
  Array(const std::vector<T>& values, const Shape& shape)
      : Array(copy_of(values.data(), dtype_of<T>(), {std::ssize(values)}).reshape(shape)) {}

  /// Texts in UTF-8, for a model that starts with a lookup, a hash or a vectorizer.
  static Array of_texts(std::vector<std::string> texts, const Shape& shape = {-1});
  static Array copy_of(const void* values, DType dtype, const Shape& shape);
  static Array uninitialized(const Shape& shape, DType dtype = DType::Float32);
  static Array zeros(const Shape& shape, DType dtype = DType::Float32);
  static Array full(const Shape& shape, double value, DType dtype = DType::Float32);

  bool defined() const { return data_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::int64_t size() const { return size_; }
  std::size_t byte_size() const { return static_cast<std::size_t>(size_) * size_of(dtype_); }

  std::byte* bytes() const { return data_.get(); }
  /// The values. Throws unless `T` is the array's dtype.
  template <class T>
  T* data() const {
    expect_dtype(dtype_of<T>());
    return reinterpret_cast<T*>(data_.get());
  }
  /// The `size()` texts. Throws unless the dtype is String.
  const std::string* texts() const;
  /// The values, converted to `T`.
  template <class T = float>
  std::vector<T> to_vector() const {
    const Array converted = astype(dtype_of<T>());
    const T* first = converted.data<T>();
    return {first, first + size_};
  }
  /// The value of an array of one element.
  double item() const;

  /// Converts, or shares the memory if the dtype is the same. Throws if an integer dtype cannot
  /// hold a value.
  Array astype(DType dtype) const;
  /// A view with another shape, in which one size may be -1.
  Array reshape(const Shape& shape) const;
  /// A view of the rows from `first` up to, but without, `last`.
  Array rows(std::int64_t first, std::int64_t last) const;
  /// A view of one row, without the first axis.
  Array row(std::int64_t index) const;
  Array clone() const;

 private:
  void expect_dtype(DType dtype) const;

  std::shared_ptr<std::byte> data_;
  Shape shape_;
  std::int64_t size_ = 0;
  DType dtype_ = DType::Float32;
};

/// Joins arrays along their first axis.
Array concatenate(const std::vector<Array>& arrays);

/// The values in nested brackets. A large array shows the ends of each axis.
std::string to_string(const Array& array);
std::ostream& operator<<(std::ostream& out, const Array& array);

}  // namespace lockstep
