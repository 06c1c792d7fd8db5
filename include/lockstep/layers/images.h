#pragma once

#include "lockstep/layers/values.h"

// Layers that resize and augment batches of images, inside the step. The random ones act in
// training only, and draw the same numbers on every device and after a resume.
namespace lockstep {

struct ResizingOptions {
  std::int64_t height = 0;
  std::int64_t width = 0;
  /// Or "nearest", "bicubic", "lanczos3" or "lanczos5".
  std::string interpolation = "bilinear";
  /// Either keeps the image from being stretched.
  bool crop_to_aspect_ratio = false;
  bool pad_to_aspect_ratio = false;
  double fill_value = 0;
  bool antialias = false;
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct Resizing : Layer {
  using Options = ResizingOptions;
  explicit Resizing(const Options& options);
};

struct CenterCropOptions {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
/// Of a smaller image, the largest window with the same aspect ratio is enlarged.
struct CenterCrop : Layer {
  using Options = CenterCropOptions;
  explicit CenterCrop(const Options& options);
};

struct RandomCropOptions {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::optional<std::int64_t> seed{};
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
/// One place serves the whole batch. Outside training, and for smaller images, the largest window
/// with the same aspect ratio is resized.
struct RandomCrop : Layer {
  using Options = RandomCropOptions;
  explicit RandomCrop(const Options& options);
};

struct RandomFlipOptions {
  /// Or "horizontal" or "vertical". As in Keras, an image gets both flips or neither.
  std::string mode = "horizontal_and_vertical";
  std::optional<std::int64_t> seed{};
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct RandomFlip : Layer {
  using Options = RandomFlipOptions;
  explicit RandomFlip(const Options& options = {});
};

struct RandomRotationOptions {
  /// In whole turns. Positive ones go anticlockwise.
  Interval factor{};
  /// Or "constant", "nearest" or "wrap".
  std::string fill_mode = "reflect";
  /// Or "nearest".
  std::string interpolation = "bilinear";
  std::optional<std::int64_t> seed{};
  double fill_value = 0;
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct RandomRotation : Layer {
  using Options = RandomRotationOptions;
  explicit RandomRotation(const Options& options);
};

struct RandomZoomOptions {
  /// Positive ones zoom out.
  Interval height_factor{};
  /// By default, the aspect ratio is kept.
  std::optional<Interval> width_factor{};
  std::string fill_mode = "reflect";
  std::string interpolation = "bilinear";
  std::optional<std::int64_t> seed{};
  double fill_value = 0;
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct RandomZoom : Layer {
  using Options = RandomZoomOptions;
  explicit RandomZoom(const Options& options);
};

struct RandomTranslationOptions {
  /// Shares of the image's size. Positive ones go down and to the right.
  Interval height_factor{};
  Interval width_factor{};
  std::string fill_mode = "reflect";
  std::string interpolation = "bilinear";
  std::optional<std::int64_t> seed{};
  double fill_value = 0;
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct RandomTranslation : Layer {
  using Options = RandomTranslationOptions;
  explicit RandomTranslation(const Options& options);
};

struct RandomContrastOptions {
  /// The contrast is multiplied by between 1 - low and 1 + high. As in Keras, one number is the
  /// high one, and the low one is then 0.
  Numbers factor = 0.0;
  Interval value_range{0, 255};
  std::optional<std::int64_t> seed{};
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct RandomContrast : Layer {
  using Options = RandomContrastOptions;
  explicit RandomContrast(const Options& options);
};

struct RandomBrightnessOptions {
  /// The share of `value_range` that is added.
  Interval factor{};
  Interval value_range{0, 255};
  std::optional<std::int64_t> seed{};
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct RandomBrightness : Layer {
  using Options = RandomBrightnessOptions;
  explicit RandomBrightness(const Options& options);
};

}  // namespace lockstep
