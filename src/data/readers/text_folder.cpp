#include "core/fail.h"
#include "data/readers/class_folders.h"
#include "data/readers/text.h"
#include "data/readers/text_file.h"

namespace lockstep {
namespace {

class TextFiles : public FolderFiles {
 public:
  TextFiles(const std::string& root, TextFolderOptions options)
      : FolderFiles(root, "texts", !is_local(root)), options_(std::move(options)) {}

 private:
  bool takes(const std::string& path) const override {
    return names_a_text(path) && decode(path).defined();
  }

  Array decode(const std::string& path) const override {
    constexpr size_t kLongest = 16 << 20;
    TextFile file(path, options_.encoding);
    std::string contents;
    for (std::string_view piece; !(piece = file.read_piece()).empty(); contents += piece) {
      require(contents.size() + piece.size() <= kLongest,
              "it is longer than the limit of {} bytes for a text", kLongest);
    }
    if (contents.starts_with("\ufeff")) contents.erase(0, 3);
    return Array::of_texts({options_.is_verbatim ? contents : tidy_text(contents)});
  }

  TextFolderOptions options_;
};

}  // namespace

std::string tidy_text(std::string_view text) { return composed(trim(text)); }

NamedRows read_texts(const std::string& folder, const TextFolderOptions& options) {
  const auto files =
      std::make_shared<TextFiles>(folder.ends_with('/') ? folder : folder + "/", options);
  std::vector<std::string> labels;
  with_context("cannot read " + folder, [&] {
    if (options.with_targets) {
      labels = files->add_classes(options.labels);
    } else {
      files->add_folder("", std::nullopt);
    }
    require(files->count() > 0, "it holds no .txt files");
  });
  return FolderFiles::to_rows(files, labels, fold_case(options.encoding));
}

}  // namespace lockstep
