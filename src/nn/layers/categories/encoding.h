#pragma once

#include "nn/layers/built_in.h"

// What the layers of categories share.
namespace lockstep {

/// The most classes of a layer, so that every id fits int32.
inline Rule class_count_rule() { return {.minimum = 1, .maximum = INT32_MAX}; }

/// Int32 ids in an `output_mode`. An id outside 0 to `depth` - 1 counts for no class.
Tensor encode_categories(const Tensor& ids, const std::string& output_mode, int64_t depth,
                         DType dtype, const Tensor& count_weights = {});

/// An option that is null rather than an empty list.
template <class T>
void list_field(Fields& field, const char* key, std::vector<T>& list) {
  std::optional<std::vector<T>> given;
  if (!list.empty()) given = std::move(list);
  field(key, given);
  list = std::move(given).value_or(std::vector<T>());
}

void salt_field(Fields& field, std::vector<int64_t>& salt);

/// The texts of an array, or its int64 values in decimal.
std::vector<std::string> tokens_of(const Array& x);

}  // namespace lockstep
