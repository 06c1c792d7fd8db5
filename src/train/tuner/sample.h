#pragma once

#include "lockstep/model.h"

namespace lockstep::tuner {

/// The rows that experiments draw their batches from. Every host has the same.
class Sample {
 public:
  /// All rows of arrays, or the first ones of a dataset.
  Sample(const Model& model, const Data& data, std::vector<std::string>& caveats);

  int64_t rows() const { return rows_; }
  /// Whether the data has no more rows than these.
  bool is_whole() const { return is_whole_; }
  /// The batch that a dataset came in, and the time that it took to give a row. 0 for arrays.
  int64_t given_batch_size() const { return given_batch_size_; }
  double seconds_per_row() const { return seconds_per_row_; }

  /// Full batches without end. The same `order` gives the same ones.
  Dataset::Iterator batches(int64_t size, int64_t order) const;

 private:
  void read(const Dataset& batches, std::vector<std::string>& caveats);

  const Model& model_;
  Element arrays_;
  uint64_t seed_ = 0;
  int64_t rows_ = 0;
  bool is_whole_ = true;
  int64_t given_batch_size_ = 0;
  double seconds_per_row_ = 0;
};

}  // namespace lockstep::tuner
