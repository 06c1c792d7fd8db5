#pragma once

#include "backend/cpu/simd/vector_ops.h"

// An LSTM whose few units would leave vectors half empty. Here each lane is a row of the batch, and
// a weight is one number for all lanes.
namespace lockstep::cpu {

/// What all blocks of rows have in common. Sequences are (rows, time, ...).
struct NarrowLstm {
  /// Of features and units together.
  static constexpr int64_t kMostWidth = 32;
  /// What a unit saves in a step, besides h: its four gates, c and the tanh of c.
  static constexpr int64_t kCellColumns = 6;

  int64_t time = 0, features = 0, units = 0;
  bool is_masked = false;
  /// False if it is known to be zero.
  bool has_first_h = true;
  /// False if the first c is known to be zero, and nothing reads its cotangent.
  bool forgets_at_first = true;
  /// Whether the gradient may overwrite what was saved, which leaves more of the L1 cache.
  bool is_read_once = false;

  /// The rows of all three weights.
  int64_t inputs() const { return features + 1 + units; }
  // These two are in columns of a whole block.
  int64_t saved_size() const {
    return time * (features + 1) + (time + 1) * (kCellColumns + 1) * units;
  }
  int64_t scratch_size() const {
    return time * (features + units + round_up(4 * units, kWidestVector)) + 6 * units +
           kWidestVector;
  }
};

/// One block of rows. First states that are known to be zero, and outputs that nothing reads, are
/// null.
struct NarrowLstmForward {
  int64_t rows;
  float* saved;
  const float* x;
  const std::uint8_t* mask;
  const float* kernel;
  const float* bias;
  const float* recurrent;
  const float* first_h;
  const float* first_c;
  float* sequence;
  float* last_h;
  float* last_c;
};

/// One block of rows. All cotangents but those of the weights may be null, if they are zero or
/// nothing reads them.
struct NarrowLstmBackward {
  int64_t rows;
  float* saved;
  const float* kernel;
  const float* recurrent;
  const float* d_sequence;
  const float* d_last_h;
  const float* d_last_c;
  float* d_x;
  float* d_kernel;
  float* d_bias;
  float* d_recurrent;
  float* d_first_h;
  float* d_first_c;
};

struct NarrowLstmOps {
  int64_t block_rows;
  void (*forward)(const NarrowLstm& layer, const NarrowLstmForward& block);
  void (*backward)(const NarrowLstm& layer, const NarrowLstmBackward& block, float* scratch);
};

/// Null on a processor without vectors.
const NarrowLstmOps* narrow_lstm_ops();

}  // namespace lockstep::cpu
