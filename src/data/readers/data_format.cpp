#include "core/fail.h"
#include "data/readers/class_folders.h"
#include "data/readers/image.h"
#include "data/readers/record_file.h"
#include "data/readers/text.h"
#include "io/zip.h"
#include "lockstep/readers.h"

namespace lockstep {
namespace {

std::optional<DataFormat> format_by_name(const std::string& path) {
  const std::string name = fold_case(path.substr(path.rfind('/') + 1));
  if (name.ends_with(".npz")) return DataFormat::Npz;
  if (name.ends_with(".npy")) return DataFormat::Npy;
  if (name.ends_with(".csv") || name.ends_with(".tsv")) return DataFormat::Csv;
  if (name.find(".tfrec") != std::string::npos) return DataFormat::TfRecord;
  return std::nullopt;
}

/// Text may start as zlib does, and then fails to inflate.
bool inflates_to_records(const std::string& path) {
  std::string start(kImageSignature, '\0');
  try {
    start.resize(inflated(open_file(path))->read_up_to(start.data(), start.size()));
  } catch (const Error&) {
    return false;
  }
  return looks_like_tfrecord(start);
}

DataFormat format_by_content(const std::string& path) {
  const std::string start = read_prefix(path, kImageSignature);
  if (looks_like_tfrecord(start) || (looks_compressed(start) && inflates_to_records(path)))
    return DataFormat::TfRecord;
  if (is_meant_as_image(path, start)) return DataFormat::Images;
  if (looks_like_zip(start)) return DataFormat::Npz;
  return start.starts_with("\x93NUMPY") ? DataFormat::Npy : DataFormat::Csv;
}

/// Images if there is one at any depth, since notes and annotations may lie beside those.
std::optional<DataFormat> format_of_files(const std::string& folder, int depth = 0) {
  if (depth > kDeepestFolder) return DataFormat::Images;
  std::optional<DataFormat> format;
  for (const FileEntry& entry : list_folder(folder)) {
    if (is_litter(entry)) continue;
    const std::string path = folder + (folder.ends_with('/') ? "" : "/") + entry.name;
    if (entry.is_folder) {
      if (const std::optional<DataFormat> inner = format_of_files(path, depth + 1)) format = inner;
    } else if (names_a_text(entry.name)) {
      format = DataFormat::Texts;
    } else if (with_context(path, [&] {
                 return is_meant_as_image(path, read_prefix(path, kImageSignature));
               })) {
      format = DataFormat::Images;
    }
    if (format == DataFormat::Images) break;
  }
  return format;
}

DataFormat format_of_folder(const std::string& path) {
  const std::vector<FileEntry> entries = list_folder(path);
  require(!entries.empty(), "No such file or directory, or an empty folder");
  for (const FileEntry& entry : entries) {
    if (entry.is_folder ? entry.name == "x" && !match_files(path + "/x/*.npy").empty()
                        : entry.name == "x.npy")
      return DataFormat::Npy;
    if (!entry.is_folder && entry.name.find(".tfrec") != std::string::npos)
      return DataFormat::TfRecord;
  }
  return format_of_files(path).value_or(DataFormat::Images);
}

}  // namespace

DataFormat data_format(const std::string& path) {
  return with_context("cannot read " + path, [&] {
    if (file_exists(path)) {
      const std::optional<DataFormat> format = format_by_name(path);
      return format ? *format : format_by_content(path);
    }
    const std::vector<std::string> matches = match_files(path);
    if (matches.empty()) return format_of_folder(path);
    const std::optional<DataFormat> format = format_by_name(matches[0]);
    if (!format && format_by_content(matches[0]) == DataFormat::Images) return DataFormat::Images;
    require(format.value_or(DataFormat::TfRecord) == DataFormat::TfRecord,
            "only TFRecord files and images can be given as a pattern, and {} is neither",
            matches[0]);
    return DataFormat::TfRecord;
  });
}

}  // namespace lockstep
