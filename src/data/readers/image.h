#pragma once

#include <string_view>

#include "core/numbers.h"

namespace lockstep {

inline constexpr int64_t kMostPixels = int64_t{1} << 28;
inline constexpr uint64_t kLargestImageFile = uint64_t{1} << 30;

bool looks_like_jpeg(std::string_view bytes);
bool looks_like_png(std::string_view bytes);

// These give uint8 of shape (height, width, channels), with 1, 3 or 4 channels, as TensorFlow does.
Array decode_jpeg(std::string_view bytes, int channels);
Array decode_png(std::string_view bytes, int channels);

/// Throws if an image is larger than the limit, or than its file could hold.
void check_image_size(int64_t height, int64_t width, size_t file_bytes, int64_t pixels_per_byte);

/// Decodes a JPEG or PNG, and resizes it to float32 of (height, width, channels). A size that is
/// kUnknown stays the image's own.
Array decode_image(std::string_view bytes, const Shape& shape);

}  // namespace lockstep
