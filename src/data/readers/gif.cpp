#include <gif_lib.h>

#include <array>

#include "core/fail.h"
#include "data/readers/image.h"

namespace lockstep {
namespace {

/// Reads the first frame alone, since the others may be many.
class GifDecoder {
 public:
  explicit GifDecoder(std::string_view bytes) : unread_(bytes), file_bytes_(bytes.size()) {
    int error = 0;
    file_ = DGifOpen(this, on_read, &error);
    if (file_ == nullptr) fail_with(error);
  }
  ~GifDecoder() { DGifCloseFile(file_, nullptr); }
  GifDecoder(const GifDecoder&) = delete;
  GifDecoder& operator=(const GifDecoder&) = delete;

  /// What the frame leaves open or transparent is black, as in TensorFlow.
  Array decode(int channels) {
    const int transparent = find_frame();
    const GifImageDesc& frame = file_->Image;
    const ColorMapObject* palette = frame.ColorMap != nullptr ? frame.ColorMap : file_->SColorMap;
    if (palette == nullptr) fail_with(D_GIF_ERR_NO_COLOR_MAP);
    const int64_t height = std::max(file_->SHeight, frame.Top + frame.Height);
    const int64_t width = std::max(file_->SWidth, frame.Left + frame.Width);
    check_image_size(height, width, file_bytes_);
    std::vector<std::uint8_t> canvas(height * width * 4);
    std::vector<GifPixelType> line(frame.Width);
    for (const int row : row_order()) {
      expect_success(DGifGetLine(file_, line.data(), frame.Width));
      std::uint8_t* out = canvas.data() + ((frame.Top + row) * width + frame.Left) * 4;
      for (const int index : line) {
        if (index != transparent) {
          if (index >= palette->ColorCount) fail_with(D_GIF_ERR_IMAGE_DEFECT);
          const GifColorType& colour = palette->Colors[index];
          std::ranges::copy(std::array<std::uint8_t, 4>{colour.Red, colour.Green, colour.Blue, 255},
                            out);
        }
        out += 4;
      }
    }
    return from_rgba(canvas.data(), {height, width, channels});
  }

 private:
  static int on_read(GifFileType* file, GifByteType* target, int size) {
    std::string_view& unread = static_cast<GifDecoder*>(file->UserData)->unread_;
    const size_t count = unread.copy(reinterpret_cast<char*>(target), size);
    unread.remove_prefix(count);
    return static_cast<int>(count);
  }

  [[noreturn]] static void fail_with(int error) {
    const char* const cause = GifErrorString(error);
    fail("it is a damaged GIF: {}", std::string(cause != nullptr ? cause : "it cannot be decoded"));
  }
  void expect_success(int status) const {
    if (status != GIF_OK) fail_with(file_->Error);
  }

  /// Moves to the first frame's pixels, and returns its transparent index.
  int find_frame() {
    GraphicsControlBlock control{};
    control.TransparentColor = NO_TRANSPARENT_COLOR;
    while (true) {
      GifRecordType record = UNDEFINED_RECORD_TYPE;
      expect_success(DGifGetRecordType(file_, &record));
      if (record == IMAGE_DESC_RECORD_TYPE) break;
      if (record != EXTENSION_RECORD_TYPE) fail_with(D_GIF_ERR_NO_IMAG_DSCR);
      int code = 0;
      GifByteType* block = nullptr;
      expect_success(DGifGetExtension(file_, &code, &block));
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr)
        DGifExtensionToGCB(block[0], block + 1, &control);
      while (block != nullptr) expect_success(DGifGetExtensionNext(file_, &block));
    }
    expect_success(DGifGetImageDesc(file_));
    if (file_->Image.Width <= 0) fail_with(D_GIF_ERR_IMAGE_DEFECT);
    return control.TransparentColor;
  }

  std::vector<int> row_order() const {
    using Passes = std::vector<std::pair<int, int>>;
    const Passes passes =
        file_->Image.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}};
    std::vector<int> rows;
    for (const auto& [first, step] : passes) {
      for (int row = first; row < file_->Image.Height; row += step) rows.push_back(row);
    }
    return rows;
  }

  std::string_view unread_;
  size_t file_bytes_;
  GifFileType* file_ = nullptr;
};

}  // namespace

Array decode_gif(std::string_view bytes, int channels) {
  return GifDecoder(bytes).decode(channels);
}

}  // namespace lockstep
