#pragma once

#include "lockstep/layer.h"

namespace lockstep {

struct DropoutOptions {
  double rate = 0;
  /// The shape of the mask, batch axis included. kUnknown takes the input's size.
  std::optional<Shape> noise_shape{};
  std::optional<std::int64_t> seed{};
  std::string name{};
  void fields(Fields& field);
};
struct Dropout : Layer {
  using Options = DropoutOptions;
  explicit Dropout(const Options& options);
};
/// Keeps the mean and the variance of what "selu" gives.
struct AlphaDropout : Layer {
  using Options = DropoutOptions;
  explicit AlphaDropout(const Options& options);
};

struct RateOptions {
  double rate = 0;
  std::optional<std::int64_t> seed{};
  std::string name{};
  void fields(Fields& field);
};
/// Drops whole channels.
struct SpatialDropout1D : Layer {
  using Options = RateOptions;
  explicit SpatialDropout1D(const Options& options);
};
/// Multiplies by noise of mean 1 and variance rate / (1 - rate).
struct GaussianDropout : Layer {
  using Options = RateOptions;
  explicit GaussianDropout(const Options& options);
};

struct SpatialDropoutOptions {
  double rate = 0;
  std::string data_format = "channels_last";
  std::optional<std::int64_t> seed{};
  std::string name{};
  void fields(Fields& field);
};
struct SpatialDropout2D : Layer {
  using Options = SpatialDropoutOptions;
  explicit SpatialDropout2D(const Options& options);
};
struct SpatialDropout3D : Layer {
  using Options = SpatialDropoutOptions;
  explicit SpatialDropout3D(const Options& options);
};

struct GaussianNoiseOptions {
  double stddev = 0;
  std::optional<std::int64_t> seed{};
  std::string name{};
  void fields(Fields& field);
};
struct GaussianNoise : Layer {
  using Options = GaussianNoiseOptions;
  explicit GaussianNoise(const Options& options);
};

struct ActivityRegularizationOptions {
  double l1 = 0;
  double l2 = 0;
  std::string name{};
  void fields(Fields& field);
};
struct ActivityRegularization : Layer {
  using Options = ActivityRegularizationOptions;
  explicit ActivityRegularization(const Options& options = {});
};

}  // namespace lockstep
