#include "core/fail.h"
#include "data/readers/class_folders.h"
#include "data/readers/image.h"

namespace lockstep {
namespace {

std::string read_image_file(const RandomFile& file) {
  require(file.size() <= kLargestImageFile, "it has {} bytes; the limit for an image is {}",
          file.size(), kLargestImageFile);
  return read_prefix(file, file.size());
}

class ImageFiles : public FolderFiles {
 public:
  ImageFiles(std::string root, const ImageOptions& options, bool is_remote)
      : FolderFiles(std::move(root), "images", is_remote),
        shape_{options.height, options.width, options.channels},
        checks_first_(options.check_first) {}

  const Shape& shape() const { return shape_; }

 private:
  bool takes(const std::string& path) const override {
    const std::unique_ptr<RandomFile> file = open_random(path);
    const std::string start = read_prefix(*file, kImageSignature);
    if (!is_meant_as_image(path, start)) return false;
    if (!looks_like_image(start)) check_image(start);
    if (checks_first_) check_image(read_image_file(*file));
    return true;
  }

  Array decode(const std::string& path) const override {
    return decode_image(read_image_file(*open_random(path)), shape_);
  }

  Shape shape_;
  bool checks_first_;
};

}  // namespace

NamedRows read_images(const std::string& folder, const ImageOptions& options) {
  require(options.height > 0 && options.width > 0 && options.height <= kMostPixels / options.width,
          "the size of images must be positive and at most {} pixels, got {} by {}", kMostPixels,
          options.height, options.width);
  require(options.channels == 1 || options.channels == 3 || options.channels == 4,
          "images have 1, 3 or 4 channels, not {}", options.channels);
  const std::vector<std::string> matches = match_files(folder);
  const std::string root = !matches.empty() ? "" : folder.ends_with('/') ? folder : folder + "/";
  const auto files = std::make_shared<ImageFiles>(root, options, !is_local(folder));
  std::vector<std::string> labels;
  with_context("cannot read " + folder, [&] {
    if (!matches.empty()) {
      require(!options.with_targets,
              "an image file has no class, so it can only be predicted. To train or evaluate, give "
              "a folder that has a folder of images for each class");
      std::vector<FileEntry> entries;
      for (const std::string& path : matches) entries.push_back({path});
      files->add_files("", entries, std::nullopt);
    } else if (options.with_targets) {
      labels = files->add_classes(options.labels);
    } else {
      files->add_folder("", std::nullopt);
    }
    require(files->count() > 0, "it holds no JPEG, PNG, BMP, GIF or WebP images");
  });
  return FolderFiles::to_rows(files, labels, to_string(files->shape()));
}

}  // namespace lockstep
