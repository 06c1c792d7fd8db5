#pragma once

#include "core/numbers.h"

// An LSTM whose few units would leave vectors half empty. Here each lane is a row of the batch, and
// a weight is one number for all lanes.
namespace lockstep::cpu {

/// One block of rows. Sequences are (rows, time, ...), except that the three saved for the gradient
/// are (time, ..., rows).
struct NarrowLstm {
  /// Of features and units together.
  static constexpr int64_t kMostWidth = 32;

  int64_t rows = 0, time = 0, features = 0, units = 0;
  const float* x = nullptr;
  const float* kernel = nullptr;
  const float* recurrent = nullptr;
  /// Optional.
  const int32_t* mask = nullptr;
  float* h_before = nullptr;
  float* c_before = nullptr;
  float* gates = nullptr;

  /// The rows of all three weights.
  int64_t inputs() const { return features + 1 + units; }
  /// In columns of a whole block.
  int64_t scratch_size() const { return time * (3 * features + 12 * units + 5) + 4 * units + 2; }
};

/// First states that are known to be zero, and outputs that nothing reads, are null.
struct NarrowLstmForward {
  const float* bias;
  const float* first_h;
  const float* first_c;
  float* sequence;
  float* last_h;
  float* last_c;
};

/// Cotangents. All but those of the weights may be null, if they are zero or nothing reads them.
struct NarrowLstmBackward {
  const float* sequence;
  const float* last_h;
  const float* last_c;
  float* x;
  float* kernel;
  float* bias;
  float* recurrent;
  float* first_h;
  float* first_c;
  /// Their cotangents then take their place, which leaves more of the L1 cache.
  bool may_overwrite_gates;
};

struct NarrowLstmOps {
  int64_t block_rows;
  void (*forward)(const NarrowLstm& block, const NarrowLstmForward& values, float* scratch);
  void (*backward)(const NarrowLstm& block, const NarrowLstmBackward& d, float* scratch);
};

/// Null on a processor without vectors.
const NarrowLstmOps* narrow_lstm_ops();

}  // namespace lockstep::cpu
