#include "backend/cpu/cpu_device.h"
#include "core/fail.h"
#include "data/gather.h"
#include "data/readers/file_rows.h"
#include "data/readers/image.h"
#include "data/readers/splits.h"
#include "data/readers/text.h"
#include "data/source.h"
#include "lockstep/readers.h"

namespace lockstep {
namespace {

/// What editors and archivers leave beside the data.
bool is_litter(const FileEntry& entry) {
  return entry.name.starts_with('.') || entry.name == "__MACOSX";
}

std::string read_image_file(const RandomFile& file) {
  require(file.size() <= kLargestImageFile, "it has {} bytes; the limit for an image is {}",
          file.size(), kLargestImageFile);
  return read_prefix(file, file.size());
}

class ImageFiles : public LazyRows {
 public:
  /// `root` is empty, or ends in a slash.
  ImageFiles(std::string root, const ImageOptions& options, bool is_remote)
      : root_(std::move(root)),
        shape_{options.height, options.width, options.channels},
        checks_first_(options.check_first),
        threads_(std::max(cpu_core_count(), is_remote ? kRequestsAtOnce : 1)) {}

  /// Adds those that are images. Notes and annotations may lie beside them.
  void add_files(const std::string& folder, const std::vector<FileEntry>& entries,
                 std::optional<int32_t> label) {
    std::vector<std::uint8_t> is_image(entries.size());
    for_each_index(std::ssize(entries), threads_, [&](int64_t i) {
      if (!entries[i].is_folder)
        is_image[i] = holds_image(root_ + folder + entries[i].name) ? 1 : 0;
    });
    for (size_t i = 0; i < entries.size(); ++i) {
      if (is_image[i] == 0) continue;
      const FileEntry& entry = entries[i];
      names_ += folder + entry.name;
      ends_.push_back(names_.size());
      if (label) labels_.push_back(*label);
      listing_.add(text("{}{} {} {}\n", folder, entry.name, entry.size, label.value_or(-1)));
    }
  }

  /// The folder's own files come first, then those of each folder in it, as in Keras.
  void add_folder(const std::string& folder, std::optional<int32_t> label, int depth = 0) {
    constexpr int kDeepest = 16;
    require(depth <= kDeepest, "{} lies more than {} folders deep; do links form a loop?", folder,
            kDeepest);
    std::vector<FileEntry> entries = list_folder(root_ + folder);
    std::erase_if(entries, is_litter);
    add_files(folder, entries, label);
    for (const FileEntry& entry : entries) {
      if (entry.is_folder) add_folder(folder + entry.name + "/", label, depth + 1);
    }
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
      return decode_image(read_image_file(*open_random(path)), shape_);
    })};
    if (!labels_.empty()) element.y = Array::copy_of(&labels_[row], DType::Int32, {});
    return element;
  }
  int concurrency() const override { return threads_; }

 private:
  /// Throws for an image that cannot be read, since leaving it out would change the data.
  bool holds_image(const std::string& path) const {
    return with_context(path, [&] {
      const std::unique_ptr<RandomFile> file = open_random(path);
      const std::string start = read_prefix(*file, kImageSignature);
      if (!is_meant_as_image(path, start)) return false;
      if (!looks_like_image(start)) check_image(start);
      if (checks_first_) check_image(read_image_file(*file));
      return true;
    });
  }

  std::string root_;
  Shape shape_;
  bool checks_first_;
  int threads_;
  /// The paths below the root in one string, which takes far less memory than one for each.
  std::string names_;
  std::vector<size_t> ends_;
  std::vector<int32_t> labels_;
  Digest listing_;
};

/// A folder that holds train/cat and test/cat has no classes "train" and "test".
void expect_no_splits(const std::string& folder, const std::vector<std::string>& names) {
  std::vector<std::string> splits;
  for (const std::string& name : names) {
    if (split_words(name).empty()) continue;
    const std::vector<FileEntry> entries = list_folder(folder + name);
    if (std::any_of(entries.begin(), entries.end(),
                    [](const FileEntry& entry) { return entry.is_folder && !is_litter(entry); }))
      splits.push_back(name);
  }
  require(splits.size() < 2,
          "its folders {} seem to be parts of a data set, not classes. Give one of them",
          list_names(splits));
}

/// In the order of their folders, as in Keras. Where two folders spell one name, the composed one
/// gives the place.
std::vector<std::string> class_names(const std::vector<std::string>& folders) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const std::string& folder : folders) {
    std::string name = composed(folder);
    if ((name == folder || !contains(folders, name)) && seen.insert(name).second)
      names.push_back(std::move(name));
  }
  return names;
}

std::vector<std::string> add_classes(ImageFiles& files, const std::string& root,
                                     const std::vector<std::string>& known) {
  std::vector<std::string> folders;
  for (const FileEntry& entry : list_folder(root)) {
    if (!entry.is_folder || is_litter(entry)) continue;
    require(is_utf8(entry.name), "the name of the folder {} is not UTF-8; rename it",
            in_quotes(entry.name));
    folders.push_back(entry.name);
  }
  require(!folders.empty(), "it has no folder for each class");
  if (known.empty()) expect_no_splits(root, folders);
  std::vector<std::string> labels = known.empty() ? class_names(folders) : known;
  const NameIndex index(labels);
  for (const std::string& name : folders) {
    const std::optional<int> label = index.find(name);
    require(label.has_value(), "the class {} is not among the labels: {}", in_quotes(name),
            list_names(labels));
    const int64_t before = files.count();
    files.add_folder(name + "/", label);
    require(files.count() > before, "the class {} has no images; add some, or remove its folder",
            in_quotes(name));
  }
  return labels;
}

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
      labels = add_classes(*files, root, options.labels);
    } else {
      files->add_folder("", std::nullopt);
    }
    require(files->count() > 0, "it holds no JPEG, PNG, BMP, GIF or WebP images");
  });
  NamedRows named{dataset_of_rows(
                      {Item{.row = 0, .lazy = files}, files->count()}, "images",
                      [files] { return files->describe(); },
                      [files](Digest& digest) { files->add_contents(digest); }),
                  labels};
  for (int64_t row = 0; row < files->count() && !options.with_targets; ++row)
    named.files.push_back(files->path_of(row));
  return named;
}

}  // namespace lockstep
