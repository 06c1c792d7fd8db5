#pragma once

#include <string_view>

#include "core/numbers.h"

namespace lockstep {

inline constexpr int64_t kMostPixels = int64_t{1} << 28;
inline constexpr uint64_t kLargestImageFile = uint64_t{1} << 30;
/// So many bytes at the start of a file tell its format.
inline constexpr size_t kImageSignature = 18;

/// Whether these bytes start as a JPEG, PNG, BMP, GIF or WebP does.
bool looks_like_image(std::string_view bytes);
bool looks_like_jpeg(std::string_view bytes);
/// Whether a file is meant as an image, by its content or its name, even if it cannot be read.
bool is_meant_as_image(const std::string& name, std::string_view start);

/// Throws if the image cannot be decoded, and is often quicker than that.
void check_image(std::string_view bytes);
/// Decodes an image, or the first of an animation, and resizes it to float32 of (height, width,
/// channels). A size that is kUnknown stays the image's own.
Array decode_image(std::string_view bytes, const Shape& shape);

// These give uint8 of shape (height, width, channels), with 1, 3 or 4 channels, as TensorFlow does.
Array decode_bmp(std::string_view bytes, int channels);
Array decode_gif(std::string_view bytes, int channels);
Array decode_jpeg(std::string_view bytes, int channels);
Array decode_png(std::string_view bytes, int channels);
Array decode_webp(std::string_view bytes, int channels);

// For the decoders.
void check_jpeg(std::string_view bytes);
/// Throws if an image is larger than the limit, or than its file could hold.
void check_image_size(int64_t height, int64_t width, size_t file_bytes,
                      int64_t pixels_per_byte = kMostPixels);
Array from_rgba(const std::uint8_t* pixels, const Shape& shape);

}  // namespace lockstep
