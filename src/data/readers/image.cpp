#include "data/readers/image.h"

#include <cmath>

#include "core/fail.h"
#include "io/limits.h"

namespace lockstep {
namespace {

struct Neighbours {
  int64_t low;
  int64_t high;
  float weight;
};

/// Pixels are squares, whose centres are compared. In float32, as in TensorFlow.
std::vector<Neighbours> neighbours_along(int64_t from, int64_t to, int64_t stride) {
  const float scale = static_cast<float>(from) / static_cast<float>(to);
  std::vector<Neighbours> all;
  for (int64_t i = 0; i < to; ++i) {
    const float place = (static_cast<float>(i) + 0.5F) * scale - 0.5F;
    const auto offset = [&](float pixel) {
      return std::clamp<int64_t>(static_cast<int64_t>(pixel), 0, from - 1) * stride;
    };
    all.push_back({offset(std::floor(place)), offset(std::ceil(place)), place - std::floor(place)});
  }
  return all;
}

Array resize_bilinear(const Array& image, int64_t height, int64_t width) {
  const Shape& shape = image.shape();
  if (height == shape[0] && width == shape[1]) return image.astype(DType::Float32);
  const int64_t channels = shape[2];
  Array resized = Array::uninitialized({height, width, channels});
  auto* out = resized.data<float>();
  const auto* pixels = image.data<std::uint8_t>();
  const auto blend = [](float a, float b, float weight) { return a + (b - a) * weight; };
  const std::vector<Neighbours> columns = neighbours_along(shape[1], width, channels);
  for (const Neighbours& row : neighbours_along(shape[0], height, shape[1] * channels)) {
    for (const Neighbours& column : columns) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const auto across = [&](int64_t start) {
          return blend(pixels[start + column.low], pixels[start + column.high], column.weight);
        };
        *out++ = blend(across(row.low + channel), across(row.high + channel), row.weight);
      }
    }
  }
  return resized;
}

}  // namespace

bool looks_like_jpeg(std::string_view bytes) { return bytes.starts_with("\xff\xd8\xff"); }

bool looks_like_png(std::string_view bytes) { return bytes.starts_with("\x89PNG\r\n\x1a\n"); }

void check_image_size(int64_t height, int64_t width, size_t file_bytes, int64_t pixels_per_byte) {
  const int64_t most = std::min<int64_t>(kMostPixels, most_expanded(file_bytes) / 4);
  require(height * width <= most, "it is {} by {} pixels; the limit is {} for a file of {} bytes",
          width, height, most, file_bytes);
  require(height * width <= static_cast<int64_t>(file_bytes) * pixels_per_byte,
          "it is cut short: {} bytes cannot hold {} by {} pixels", file_bytes, width, height);
}

Array decode_image(std::string_view bytes, const Shape& shape) {
  require(shape.rank() == 3 && (shape[2] == 1 || shape[2] == 3 || shape[2] == 4),
          "an image needs the shape (height, width, channels) with 1, 3 or 4 channels, got {}",
          shape);
  require(looks_like_jpeg(bytes) || looks_like_png(bytes), "it is neither a JPEG nor a PNG");
  const auto channels = static_cast<int>(shape[2]);
  const Array image =
      looks_like_png(bytes) ? decode_png(bytes, channels) : decode_jpeg(bytes, channels);
  const auto size = [&](int axis) { return (shape[axis] < 0 ? image.shape() : shape)[axis]; };
  return resize_bilinear(image, size(0), size(1));
}

}  // namespace lockstep
