#pragma once

#include "graph/window.h"

// The inner loops of pooling and of the LSTM.
namespace lockstep::cpu {

/// One time step of some rows. Sequences have `time` steps between rows.
struct LstmRows {
  int64_t rows;
  int64_t units;
  int64_t time;
  /// Optional.
  const std::uint8_t* mask;
  /// The state, or its cotangent, updated in place. Rows are padded to whole vectors, since a load
  /// that overlaps a partial store has to wait for it.
  int64_t state_step;
  float* h;
  float* c;
  /// The product of h and the recurrent kernel, in rows of whole vectors.
  int64_t z_step;
  float* z;
};

/// The rows of windows from `first` up to `end`.
struct Band {
  int64_t first, end;
};

struct LayerOps {
  // Both work on one image. The gradient makes the rows of dx from where the band's first window
  // would start without padding, up to where the next band's would.
  void (*max_pool)(const Window& window, int64_t channels, Band band, const float* x, float* y);
  void (*max_pool_gradient)(const Window& window, int64_t channels, Band band, const float* x,
                            const float* y, const float* dy, float* dx);
  /// Makes the gates, which may lie where `projected` does, and advances the state. `sequence` may
  /// be null.
  void (*lstm_step)(const LstmRows& step, const float* projected, float* gates, float* sequence,
                    float* h_before, float* c_before);
  /// Leaves in `step.h` only what passes through masked rows; dz's share is added by a product.
  void (*lstm_step_back)(const LstmRows& step, const float* gates, const float* c_before,
                         const float* d_sequence, float* dz);
};

const LayerOps& layer_ops();

}  // namespace lockstep::cpu
