#include <array>
#include <csetjmp>
#include <cstdio>

// It needs the ones before it.
#include <jpeglib.h>

#include "core/fail.h"
#include "data/readers/image.h"

namespace lockstep {
namespace {

class JpegDecoder {
 public:
  JpegDecoder() {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = [](j_common_ptr state) {
      auto& self = *static_cast<JpegDecoder*>(state->client_data);
      state->err->format_message(state, self.message_.data());
      std::longjmp(self.escape_, 1);
    };
    // libjpeg only warns of lost pixels, and paints them grey. TensorFlow accepts those too.
    errors_.emit_message = [](j_common_ptr /*state*/, int /*level*/) {};
    progress_.progress_monitor = [](j_common_ptr state) {
      constexpr int kMostScans = 100;
      auto& self = *static_cast<JpegDecoder*>(state->client_data);
      if (self.state_.input_scan_number <= kMostScans) return;
      std::snprintf(self.message_.data(), self.message_.size(), "more than %d scans", kMostScans);
      std::longjmp(self.escape_, 1);
    };
  }
  ~JpegDecoder() { jpeg_destroy_decompress(&state_); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  /// Reads all that can make a JPEG unreadable, which in most is only the headers.
  void start(std::string_view bytes, int channels) {
    guarded([&] {
      jpeg_create_decompress(&state_);
      state_.progress = &progress_;
      jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_read_header(&state_, TRUE);
    });
    // A block of 64 pixels takes at least one bit.
    check_image_size(state_.image_height, state_.image_width, bytes.size(), 512);
    state_.out_color_space = is_ink()        ? JCS_CMYK
                             : channels == 1 ? JCS_GRAYSCALE
                             : channels == 3 ? JCS_RGB
                                             : JCS_EXT_RGBA;
    state_.dct_method = JDCT_IFAST;
    guarded([&] { jpeg_start_decompress(&state_); });
  }

  Array decode(std::string_view bytes, int channels) {
    start(bytes, channels);
    const Array image = Array::uninitialized(
        {state_.image_height, state_.image_width, is_ink() ? 4 : channels}, DType::UInt8);
    auto* const pixels = image.data<std::uint8_t>();
    const int64_t stride = image.shape()[1] * image.shape()[2];
    guarded([&] {
      while (state_.output_scanline < state_.output_height) {
        JSAMPROW row = pixels + state_.output_scanline * stride;
        jpeg_read_scanlines(&state_, &row, 1);
      }
    });
    return is_ink() ? from_ink(image, channels) : image;
  }

 private:
  bool is_ink() const {
    return state_.jpeg_color_space == JCS_CMYK || state_.jpeg_color_space == JCS_YCCK;
  }

  /// libjpeg leaves `calls` by a jump, so nothing in it may need a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(escape_) != 0) fail("it is a damaged JPEG: {}", std::string(message_.data()));
    calls();
  }

  /// Adobe's programs store CMYK inverted.
  Array from_ink(const Array& inks, int channels) const {
    Array image = Array::uninitialized(inks.shape().with(2, channels), DType::UInt8);
    auto* out = image.data<std::uint8_t>();
    const auto* const first = inks.data<std::uint8_t>();
    const auto light = [&](int ink) { return state_.saw_Adobe_marker != 0 ? ink : 255 - ink; };
    for (const auto* ink = first; ink != first + inks.size(); ink += 4) {
      std::array<int, 4> colour = {0, 0, 0, 255};
      for (int i = 0; i < 3; ++i) colour[i] = light(ink[i]) * light(ink[3]) / 255;
      if (channels == 1) colour[0] = (299 * colour[0] + 587 * colour[1] + 114 * colour[2]) / 1000;
      out = std::copy_n(colour.begin(), channels, out);
    }
    return image;
  }

  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

}  // namespace

void check_jpeg(std::string_view bytes) { JpegDecoder().start(bytes, 3); }

Array decode_jpeg(std::string_view bytes, int channels) {
  return JpegDecoder().decode(bytes, channels);
}

}  // namespace lockstep
