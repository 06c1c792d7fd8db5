#pragma once

#include "lockstep/layers/values.h"

namespace lockstep {

struct FlattenOptions {
  /// With "channels_first", the channels are moved to the end first.
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct Flatten : Layer {
  using Options = FlattenOptions;
  explicit Flatten(const Options& options = {});
};

struct ReshapeOptions {
  /// Without the batch axis. One size may be -1.
  std::vector<std::int64_t> target_shape{};
  std::string name{};
  void fields(Fields& field);
};
struct Reshape : Layer {
  using Options = ReshapeOptions;
  explicit Reshape(const Options& options);
};

struct PermuteOptions {
  /// The new order of the axes after the batch, which count from 1.
  Axes dims{};
  std::string name{};
  void fields(Fields& field);
};
struct Permute : Layer {
  using Options = PermuteOptions;
  explicit Permute(const Options& options);
};

struct RepeatVectorOptions {
  std::int64_t n = 0;
  std::string name{};
  void fields(Fields& field);
};
struct RepeatVector : Layer {
  using Options = RepeatVectorOptions;
  explicit RepeatVector(const Options& options);
};

struct ZeroPadding1DOptions {
  /// Before and after.
  Size2 padding = 1;
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct ZeroPadding1D : Layer {
  using Options = ZeroPadding1DOptions;
  explicit ZeroPadding1D(const Options& options = {});
};

struct ZeroPadding2DOptions {
  Margins padding = 1;
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct ZeroPadding2D : Layer {
  using Options = ZeroPadding2DOptions;
  explicit ZeroPadding2D(const Options& options = {});
};

struct ZeroPadding3DOptions {
  Margins3 padding = 1;
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct ZeroPadding3D : Layer {
  using Options = ZeroPadding3DOptions;
  explicit ZeroPadding3D(const Options& options = {});
};

struct Cropping1DOptions {
  /// Before and after.
  Size2 cropping = 1;
  std::string name{};
  void fields(Fields& field);
};
struct Cropping1D : Layer {
  using Options = Cropping1DOptions;
  explicit Cropping1D(const Options& options = {});
};

struct Cropping2DOptions {
  Margins cropping = 0;
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct Cropping2D : Layer {
  using Options = Cropping2DOptions;
  explicit Cropping2D(const Options& options = {});
};

struct Cropping3DOptions {
  Margins3 cropping = 1;
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct Cropping3D : Layer {
  using Options = Cropping3DOptions;
  explicit Cropping3D(const Options& options = {});
};

struct UpSampling1DOptions {
  std::int64_t size = 2;
  std::string name{};
  void fields(Fields& field);
};
struct UpSampling1D : Layer {
  using Options = UpSampling1DOptions;
  explicit UpSampling1D(const Options& options = {});
};

struct UpSampling2DOptions {
  Size2 size = 2;
  std::string data_format = "channels_last";
  /// Or "bilinear".
  std::string interpolation = "nearest";
  std::string name{};
  void fields(Fields& field);
};
struct UpSampling2D : Layer {
  using Options = UpSampling2DOptions;
  explicit UpSampling2D(const Options& options = {});
};

struct UpSampling3DOptions {
  Size3 size = 2;
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct UpSampling3D : Layer {
  using Options = UpSampling3DOptions;
  explicit UpSampling3D(const Options& options = {});
};

}  // namespace lockstep
