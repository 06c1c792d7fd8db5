#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
// The library throws, and never aborts.
#define STBI_ASSERT(condition) static_cast<void>(0)
#include <stb/stb_image.h>

#include <memory>

#include "core/fail.h"
#include "data/readers/image.h"

namespace lockstep {
namespace {

/// stb takes the bytes past a file's end to be zeros, so this notes whether it asked for any.
struct BmpSource {
  std::string_view unread;
  bool has_run_out = false;

  static int read(void* self, char* target, int size) {
    auto& source = *static_cast<BmpSource*>(self);
    source.has_run_out = source.has_run_out || source.unread.empty();
    const size_t count = source.unread.copy(target, size);
    source.unread.remove_prefix(count);
    return static_cast<int>(count);
  }
  static void skip(void* self, int size) {
    std::string_view& unread = static_cast<BmpSource*>(self)->unread;
    unread.remove_prefix(std::min<size_t>(size, unread.size()));
  }
  static int is_at_end(void* self) { return static_cast<BmpSource*>(self)->unread.empty() ? 1 : 0; }
};

}  // namespace

Array decode_bmp(std::string_view bytes, int channels) {
  int width = 0;
  int height = 0;
  const int is_known = stbi_info_from_memory(reinterpret_cast<const stbi_uc*>(bytes.data()),
                                             count_of(bytes), &width, &height, nullptr);
  require(is_known != 0, "it is a damaged or compressed BMP");
  // A negative height puts the top row first.
  check_image_size(std::abs(int64_t{height}), width, bytes.size(), 8);
  BmpSource source{bytes};
  const stbi_io_callbacks reader{BmpSource::read, BmpSource::skip, BmpSource::is_at_end};
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_callbacks(&reader, &source, &width, &height, nullptr, 4), stbi_image_free);
  if (!pixels) fail("it is a damaged BMP: {}", std::string(stbi_failure_reason()));
  require(!source.has_run_out, "it is a damaged BMP: it is cut short");
  return from_rgba(pixels.get(), {height, width, channels});
}

}  // namespace lockstep
