#include <ostream>

#include "core/dtypes.h"
#include "core/fail.h"

namespace lockstep {
namespace {

std::string element_text(const Array& element) {
  const DType dtype = element.dtype();
  if (dtype == DType::String) return '"' + *element.texts() + '"';
  if (dtype == DType::Bool) return element.item() != 0 ? "true" : "false";
  if (dtype == DType::UInt64) return text("{}", *element.data<uint64_t>());
  if (dtype == DType::Int64) return text("{}", *element.data<int64_t>());
  if (dtype == DType::Float32) return text("{}", *element.data<float>());
  return is_half(dtype) ? text("{:.5g}", element.item()) : text("{}", element.item());
}

std::string nested_text(const Array& array, int depth, bool shortens) {
  constexpr int64_t kShownAtEachEnd = 3;
  if (array.shape().empty()) return element_text(array);
  const int64_t size = array.shape()[0];
  std::vector<std::string> items;
  for (int64_t i = 0; i < size; ++i) {
    if (shortens && i == kShownAtEachEnd && size > 2 * kShownAtEachEnd) {
      items.emplace_back("...");
      i = size - kShownAtEachEnd;
    }
    items.push_back(nested_text(array.row(i), depth + 1, shortens));
  }
  const int rank = array.shape().rank();
  const std::string gap =
      rank == 1 ? " " : std::string(rank - 1, '\n') + std::string(depth + 1, ' ');
  return "[" + join(items, "," + gap) + "]";
}

}  // namespace

std::string to_string(const Array& array) {
  constexpr int64_t kMostShownWhole = 1000;
  if (!array.defined()) return "undefined";
  return array.size() == 0 ? "[]" : nested_text(array, 0, array.size() > kMostShownWhole);
}

std::ostream& operator<<(std::ostream& out, const Array& array) { return out << to_string(array); }

}  // namespace lockstep
