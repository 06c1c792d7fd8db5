#include <png.h>

#include <array>

#include "core/fail.h"
#include "data/readers/image.h"
#include "io/file.h"

namespace lockstep {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes)
      : unread_(bytes),
        state_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                      [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(state_)) {}
  ~PngDecoder() { png_destroy_read_struct(&state_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  Array decode(int channels) {
    require(info_ != nullptr, "libpng could not be started");
    const size_t file_bytes = unread_.size();
    guarded([&] {
      png_set_read_fn(state_, this, on_read);
      // Text and profiles may be compressed too, and change no pixel.
      png_set_keep_unknown_chunks(state_, PNG_HANDLE_CHUNK_NEVER,
                                  reinterpret_cast<png_const_bytep>("iCCP\0iTXt\0sPLT\0tEXt\0zTXt"),
                                  5);
      png_read_info(state_, info_);
    });
    const int64_t height = png_get_image_height(state_, info_);
    const int64_t width = png_get_image_width(state_, info_);
    const int bits = png_get_bit_depth(state_, info_) * png_get_channels(state_, info_);
    check_image_size(height, width, file_bytes, ceil_div(kMostInflation * 8, bits));
    Array image = Array::uninitialized({height, width, channels}, DType::UInt8);
    auto* const pixels = image.data<std::uint8_t>();
    guarded([&] {
      convert_to(channels);
      const int passes = png_set_interlace_handling(state_);
      png_read_update_info(state_, info_);
      if (png_get_rowbytes(state_, info_) != static_cast<size_t>(width * channels))
        png_error(state_, "its colours cannot be converted");
      for (int64_t row = 0; row < passes * height; ++row)
        png_read_row(state_, pixels + row % height * width * channels, nullptr);
      png_read_end(state_, nullptr);
    });
    return image;
  }

 private:
  static void on_error(png_structp state, png_const_charp message) {
    auto& text = static_cast<PngDecoder*>(png_get_error_ptr(state))->message_;
    std::string_view(message).copy(text.data(), text.size() - 1);
    png_longjmp(state, 1);
  }

  static void on_read(png_structp state, png_bytep target, size_t size) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(state))->unread_;
    if (size > unread.size()) png_error(state, "it is cut short");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(target), size));
  }

  /// libpng leaves `calls` by a jump, so nothing in it may need a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(state_)) != 0)
      fail("it is a damaged PNG: {}", std::string(message_.data()));
    calls();
  }

  void convert_to(int channels) {
    const bool has_colour = (png_get_color_type(state_, info_) & PNG_COLOR_MASK_COLOR) != 0;
    png_set_expand(state_);
    png_set_strip_16(state_);
    if (channels == 4) png_set_add_alpha(state_, 0xffff, PNG_FILLER_AFTER);
    if (channels < 4) png_set_strip_alpha(state_);
    if (channels > 1 && !has_colour) png_set_gray_to_rgb(state_);
    if (channels == 1 && has_colour) png_set_rgb_to_gray_fixed(state_, 1, 29900, 58700);
  }

  std::string_view unread_;
  std::array<char, 256> message_{};
  png_structp state_;
  png_infop info_;
};

}  // namespace

Array decode_png(std::string_view bytes, int channels) {
  return PngDecoder(bytes).decode(channels);
}

}  // namespace lockstep
