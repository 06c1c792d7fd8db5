#include "data/readers/image.h"

#include <array>
#include <cmath>

#include "core/fail.h"
#include "data/readers/text.h"
#include "io/limits.h"

namespace lockstep {
namespace {

using namespace std::string_view_literals;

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

using ImageDecoder = Array (*)(std::string_view bytes, int channels);

/// Text may start with these two letters too, so the size of the header must be one that exists.
bool looks_like_bmp(std::string_view bytes) {
  return bytes.size() >= kImageSignature && bytes.starts_with("BM") &&
         bytes.substr(15, 3) == "\0\0\0"sv &&
         contains(std::array{12, 40, 52, 56, 64, 108, 124}, bytes[14]);
}

ImageDecoder find_decoder(std::string_view bytes) {
  if (looks_like_jpeg(bytes)) return decode_jpeg;
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return decode_png;
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return decode_gif;
  if (bytes.starts_with("RIFF") && bytes.size() >= 12 && bytes.substr(8, 4) == "WEBP")
    return decode_webp;
  return looks_like_bmp(bytes) ? decode_bmp : nullptr;
}

Array decode_pixels(std::string_view bytes, int channels) {
  const ImageDecoder decode = find_decoder(bytes);
  if (decode == nullptr)
    fail("it is no JPEG, PNG, BMP, GIF or WebP image; convert it or remove it");
  return decode(bytes, channels);
}

}  // namespace

bool looks_like_image(std::string_view bytes) { return find_decoder(bytes) != nullptr; }

bool looks_like_jpeg(std::string_view bytes) { return bytes.starts_with("\xff\xd8\xff"); }

bool is_meant_as_image(const std::string& name, std::string_view start) {
  // TIFF, JPEG 2000, JPEG XL, Photoshop, OpenEXR and QOI; then HEIF and AVIF, after a length.
  constexpr std::array kSignatures = {"II*\0"sv, "MM\0*"sv, "\0\0\0\x0cjP"sv, "\0\0\0\x0cJXL"sv,
                                      "8BPS"sv,  "v/1\1"sv, "qoif"sv};
  constexpr std::array kBrands = {"ftypheic"sv, "ftypheix"sv, "ftypmif1"sv, "ftypavif"sv};
  constexpr std::string_view kEndings =
      ".apng.arw.avif.bmp.cr2.cr3.dcm.dds.dib.dng.exr.gif.hdr.heic.heif.ico.j2k.jfif.jp2.jpe.jpeg"
      ".jpg.jxl.nef.pbm.pcx.pgm.png.pnm.ppm.psd.qoi.sgi.svg.tga.tif.tiff.webp.";
  const size_t dot = name.rfind('.');
  return looks_like_image(start) ||
         std::any_of(kSignatures.begin(), kSignatures.end(),
                     [&](std::string_view signature) { return start.starts_with(signature); }) ||
         (start.size() >= 12 && contains(kBrands, start.substr(4, 8))) ||
         (dot != std::string::npos &&
          kEndings.find(fold_case(name.substr(dot)) + ".") != std::string::npos);
}

void check_image(std::string_view bytes) {
  if (looks_like_jpeg(bytes)) return check_jpeg(bytes);
  decode_pixels(bytes, 3);
}

Array from_rgba(const std::uint8_t* pixels, const Shape& shape) {
  Array image = Array::uninitialized(shape, DType::UInt8);
  auto* out = image.data<std::uint8_t>();
  for (int64_t left = shape[0] * shape[1]; left > 0; --left, pixels += 4) {
    if (shape[2] == 1) {
      *out++ = (299 * pixels[0] + 587 * pixels[1] + 114 * pixels[2] + 500) / 1000;
    } else {
      out = std::copy_n(pixels, shape[2], out);
    }
  }
  return image;
}

void check_image_size(int64_t height, int64_t width, size_t file_bytes, int64_t pixels_per_byte) {
  const int64_t most = std::min<int64_t>(kMostPixels, most_expanded(file_bytes) / 4);
  require(height > 0 && width > 0, "it has no pixels: its size is {} by {}", width, height);
  require(height * width <= most, "it is {} by {} pixels; the limit is {} for a file of {} bytes",
          width, height, most, file_bytes);
  require(height * width <= static_cast<int64_t>(file_bytes) * pixels_per_byte,
          "it is cut short: {} bytes cannot hold {} by {} pixels", file_bytes, width, height);
}

Array decode_image(std::string_view bytes, const Shape& shape) {
  require(shape.rank() == 3 && (shape[2] == 1 || shape[2] == 3 || shape[2] == 4),
          "an image needs the shape (height, width, channels) with 1, 3 or 4 channels, got {}",
          shape);
  const Array image = decode_pixels(bytes, static_cast<int>(shape[2]));
  const auto size = [&](int axis) { return (shape[axis] < 0 ? image.shape() : shape)[axis]; };
  return resize_bilinear(image, size(0), size(1));
}

}  // namespace lockstep
