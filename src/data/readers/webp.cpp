#include <webp/demux.h>

#include <memory>

#include "core/fail.h"
#include "data/readers/image.h"

namespace lockstep {

// The decoder of animations reads a still image as one frame.
Array decode_webp(std::string_view bytes, int channels) {
  const WebPData data{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  int width = 0;
  int height = 0;
  require(WebPGetInfo(data.bytes, data.size, &width, &height) != 0, "it is a damaged WebP");
  check_image_size(height, width, bytes.size());
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  std::uint8_t* pixels = nullptr;
  int milliseconds = 0;
  require(decoder && WebPAnimDecoderGetInfo(decoder.get(), &canvas) != 0 &&
              WebPAnimDecoderGetNext(decoder.get(), &pixels, &milliseconds) != 0,
          "it is a damaged WebP");
  return from_rgba(pixels, {canvas.canvas_height, canvas.canvas_width, channels});
}

}  // namespace lockstep
