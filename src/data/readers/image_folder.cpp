#include "backend/cpu/cpu_device.h"
#include "core/fail.h"
#include "data/readers/file_rows.h"
#include "data/readers/image.h"
#include "data/readers/text.h"
#include "data/source.h"
#include "lockstep/readers.h"

namespace lockstep {
namespace {

bool has_ending(const std::string& name, std::initializer_list<std::string_view> endings) {
  const std::string folded = fold_case(name);
  return std::any_of(endings.begin(), endings.end(),
                     [&](std::string_view ending) { return folded.ends_with(ending); });
}

/// What editors and archivers leave beside the data.
bool is_litter(const FileEntry& entry) {
  return entry.name.starts_with('.') || entry.name == "__MACOSX";
}

class ImageFiles : public LazyRows {
 public:
  ImageFiles(const std::string& folder, const ImageOptions& options)
      : root_(folder.ends_with('/') ? folder : folder + "/"),
        shape_{options.height, options.width, options.channels} {}

  /// The folder's own files come first, then those of each folder in it, as in Keras.
  void add_folder(const std::string& folder, std::optional<int32_t> label, int depth = 0) {
    constexpr int kDeepest = 16;
    require(depth <= kDeepest, "{} lies more than {} folders deep; do links form a loop?", folder,
            kDeepest);
    const std::vector<FileEntry> entries = list_folder(root_ + folder);
    for (const FileEntry& entry : entries) {
      if (entry.is_folder || is_litter(entry)) continue;
      if (has_ending(entry.name, {".jpg", ".jpeg", ".jpe", ".jfif", ".png"})) {
        names_ += folder + entry.name;
        ends_.push_back(names_.size());
        if (label) labels_.push_back(*label);
        listing_.add(text("{}{} {} {}\n", folder, entry.name, entry.size, label.value_or(-1)));
      } else if (has_ending(entry.name, {".bmp", ".gif", ".webp", ".tif", ".tiff", ".heic"})) {
        if (unreadable_++ == 0) first_unreadable_ = root_ + folder + entry.name;
      }
    }
    for (const FileEntry& entry : entries) {
      if (entry.is_folder && !is_litter(entry))
        add_folder(folder + entry.name + "/", label, depth + 1);
    }
  }

  void report_left_out() const {
    if (unreadable_ == 0) return;
    warn(text("images that are neither JPEG nor PNG are left out: {}, such as {}", unreadable_,
              first_unreadable_));
  }

  int64_t count() const { return std::ssize(ends_); }
  std::string describe() const { return text("{}, {}", shape_, listing_.text()); }

  void add_contents(Digest& digest) const {
    std::vector<std::string> paths;
    for (int64_t row = 0; row < count(); ++row) paths.push_back(path_of(row));
    digest.add_files(paths);
  }

  std::string path_of(int64_t row) const {
    const size_t start = row == 0 ? 0 : ends_[row - 1];
    return root_ + names_.substr(start, ends_[row] - start);
  }

  Element read(int64_t row) const override {
    const std::string path = path_of(row);
    Element element{with_context("cannot read " + path, [&] {
      const std::unique_ptr<RandomFile> file = open_random(path);
      require(file->size() <= kLargestImageFile, "it has {} bytes; the limit for an image is {}",
              file->size(), kLargestImageFile);
      return decode_image(read_prefix(*file, file->size()), shape_);
    })};
    if (!labels_.empty()) element.y = Array::copy_of(&labels_[row], DType::Int32, {});
    return element;
  }
  int concurrency() const override { return threads_; }

 private:
  std::string root_;
  Shape shape_;
  int threads_ = std::max(cpu_core_count(), is_local(root_) ? 1 : kRequestsAtOnce);
  /// The paths below the root in one string, which takes far less memory than one for each.
  std::string names_;
  std::vector<size_t> ends_;
  std::vector<int32_t> labels_;
  Digest listing_;
  int64_t unreadable_ = 0;
  std::string first_unreadable_;
};

std::vector<std::string> add_classes(ImageFiles& files, const std::string& folder,
                                     const std::vector<std::string>& known) {
  std::vector<std::string> found;
  const NameIndex index(known);
  for (const FileEntry& entry : list_folder(folder)) {
    if (!entry.is_folder || is_litter(entry)) continue;
    const std::string& name = found.emplace_back(to_utf8(entry.name));
    const std::optional<int> label = known.empty() ? count_of(found) - 1 : index.find(name);
    require(label.has_value(), "the class {} is not among the labels: {}", in_quotes(name),
            list_names(known));
    files.add_folder(entry.name + "/", label);
  }
  require(!found.empty(), "it has no folder for each class");
  return known.empty() ? found : known;
}

}  // namespace

NamedRows read_images(const std::string& folder, const ImageOptions& options) {
  require(options.height > 0 && options.width > 0 && options.height <= kMostPixels / options.width,
          "the size of images must be positive and at most {} pixels, got {} by {}", kMostPixels,
          options.height, options.width);
  require(options.channels == 1 || options.channels == 3 || options.channels == 4,
          "images have 1, 3 or 4 channels, not {}", options.channels);
  const auto files = std::make_shared<ImageFiles>(folder, options);
  std::vector<std::string> labels;
  with_context("cannot read " + folder, [&] {
    if (options.with_targets) {
      labels = add_classes(*files, folder, options.labels);
    } else {
      files->add_folder("", std::nullopt);
    }
    files->report_left_out();
    require(files->count() > 0, "it holds no JPEG or PNG files");
  });
  return {dataset_of_rows(
              {Item{.row = 0, .lazy = files}, files->count()}, "images",
              [files] { return files->describe(); },
              [files](Digest& digest) { files->add_contents(digest); }),
          labels};
}

}  // namespace lockstep
