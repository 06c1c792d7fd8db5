#include "data/readers/class_folders.h"

#include "backend/cpu/cpu_device.h"
#include "core/fail.h"
#include "data/gather.h"
#include "data/readers/file_rows.h"
#include "data/readers/splits.h"
#include "data/readers/text.h"

namespace lockstep {
namespace {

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

}  // namespace

bool is_litter(const FileEntry& entry) {
  return entry.name.starts_with('.') || entry.name == "__MACOSX";
}

bool names_a_text(const std::string& name) { return fold_case(name).ends_with(".txt"); }

FolderFiles::FolderFiles(std::string root, std::string kind, bool is_remote)
    : root_(std::move(root)),
      kind_(std::move(kind)),
      threads_(std::max(cpu_core_count(), is_remote ? kRequestsAtOnce : 1)) {}

void FolderFiles::add_files(const std::string& folder, const std::vector<FileEntry>& entries,
                            std::optional<int32_t> label) {
  std::vector<std::uint8_t> is_taken(entries.size());
  for_each_index(std::ssize(entries), threads_, [&](int64_t i) {
    if (entries[i].is_folder) return;
    const std::string path = root_ + folder + entries[i].name;
    is_taken[i] = with_context(path, [&] { return takes(path); }) ? 1 : 0;
  });
  for (size_t i = 0; i < entries.size(); ++i) {
    if (is_taken[i] == 0) continue;
    const FileEntry& entry = entries[i];
    names_ += folder + entry.name;
    ends_.push_back(names_.size());
    if (label) labels_.push_back(*label);
    listing_.add(text("{}{} {} {}\n", folder, entry.name, entry.size, label.value_or(-1)));
  }
}

void FolderFiles::add_folder(const std::string& folder, std::optional<int32_t> label, int depth) {
  require(depth <= kDeepestFolder, "{} lies more than {} folders deep; do links form a loop?",
          folder, kDeepestFolder);
  std::vector<FileEntry> entries = list_folder(root_ + folder);
  std::erase_if(entries, is_litter);
  add_files(folder, entries, label);
  for (const FileEntry& entry : entries) {
    if (entry.is_folder) add_folder(folder + entry.name + "/", label, depth + 1);
  }
}

std::vector<std::string> FolderFiles::add_classes(const std::vector<std::string>& known) {
  std::vector<std::string> folders;
  for (const FileEntry& entry : list_folder(root_)) {
    if (!entry.is_folder || is_litter(entry)) continue;
    require(is_utf8(entry.name), "the name of the folder {} is not UTF-8; rename it",
            in_quotes(entry.name));
    folders.push_back(entry.name);
  }
  require(!folders.empty(), "it has no folder for each class");
  if (known.empty()) expect_no_splits(root_, folders);
  std::vector<std::string> labels = known.empty() ? class_names(folders) : known;
  const NameIndex index(labels);
  for (const std::string& name : folders) {
    const std::optional<int> label = index.find(name);
    require(label.has_value(), "the class {} is not among the labels: {}", in_quotes(name),
            list_names(labels));
    const int64_t before = count();
    add_folder(name + "/", label);
    require(count() > before, "the class {} has no {}; add some, or remove its folder",
            in_quotes(name), kind_);
  }
  return labels;
}

std::string FolderFiles::path_of(int64_t row) const {
  const size_t start = row == 0 ? 0 : ends_[row - 1];
  return root_ + names_.substr(start, ends_[row] - start);
}

std::vector<std::string> FolderFiles::paths() const {
  std::vector<std::string> all;
  for (int64_t row = 0; row < count(); ++row) all.push_back(path_of(row));
  return all;
}

Element FolderFiles::read(int64_t row) const {
  const std::string path = path_of(row);
  Element element{with_context("cannot read " + path, [&] { return decode(path); })};
  if (!labels_.empty()) element.y = Array::copy_of(&labels_[row], DType::Int32, {});
  return element;
}

NamedRows FolderFiles::to_rows(const std::shared_ptr<const FolderFiles>& files,
                               std::vector<std::string> labels, const std::string& detail) {
  NamedRows named{dataset_of_rows(
                      RowRange{Item{.row = 0, .lazy = files}, files->count()}, files->kind_,
                      [files, detail] { return text("{}, {}", detail, files->listing_.text()); },
                      [files](Digest& digest) { digest.add_files(files->paths()); }),
                  std::move(labels)};
  if (files->labels_.empty()) named.files = files->paths();
  return named;
}

}  // namespace lockstep
