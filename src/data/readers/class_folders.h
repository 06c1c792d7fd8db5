#pragma once

#include "data/digest.h"
#include "data/source.h"
#include "io/file.h"
#include "lockstep/readers.h"

namespace lockstep {

inline constexpr int kDeepestFolder = 16;

/// What editors and archivers leave beside the data.
bool is_litter(const FileEntry& entry);
/// Whether the name ends in .txt.
bool names_a_text(const std::string& name);

/// Rows that are each a file, in a folder for each class or anywhere below a root.
class FolderFiles : public LazyRows {
 public:
  /// `root` is empty, or ends in a slash. `kind` names the files, as in "images".
  FolderFiles(std::string root, std::string kind, bool is_remote);

  /// Adds those that are of its kind. Notes and annotations may lie beside them.
  void add_files(const std::string& folder, const std::vector<FileEntry>& entries,
                 std::optional<int32_t> label);
  /// The folder's own files come first, then those of each folder in it, as in Keras.
  void add_folder(const std::string& folder, std::optional<int32_t> label, int depth = 0);
  /// Adds each folder of the root as a class, and returns the labels: `known`, unless it is empty.
  std::vector<std::string> add_classes(const std::vector<std::string>& known);

  int64_t count() const { return std::ssize(ends_); }
  Element read(int64_t row) const override;
  int concurrency() const override { return threads_; }

  /// `detail` is what else a run that resumes must find the same.
  static NamedRows to_rows(const std::shared_ptr<const FolderFiles>& files,
                           std::vector<std::string> labels, const std::string& detail);

 private:
  /// Throws for a file of its kind that cannot be read, since leaving it out would change the data.
  virtual bool takes(const std::string& path) const = 0;
  virtual Array decode(const std::string& path) const = 0;

  std::string path_of(int64_t row) const;
  std::vector<std::string> paths() const;

  std::string root_;
  std::string kind_;
  int threads_;
  /// The paths below the root in one string, which takes far less memory than one for each.
  std::string names_;
  std::vector<size_t> ends_;
  std::vector<int32_t> labels_;
  Digest listing_;
};

}  // namespace lockstep
