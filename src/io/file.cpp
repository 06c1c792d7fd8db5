#include "io/file.h"

#include <fnmatch.h>

#include <tuple>

#include "core/fail.h"
#include "io/folder_fence.h"
#include "io/joined_file.h"
#include "io/storage.h"

namespace lockstep {
namespace {

/// Adds the files that `pattern` matches below `folder`, which is empty or ends in a slash.
void add_matches(const std::string& folder, const std::string& pattern,
                 std::vector<std::string>& found) {
  const size_t wildcard = pattern.find_first_of("*?[");
  if (wildcard == std::string::npos) {
    if (storage_of(folder).exists(folder + pattern)) found.push_back(folder + pattern);
    return;
  }
  const size_t start = pattern.rfind('/', wildcard) + 1;
  const size_t slash = pattern.find('/', wildcard);
  const std::string parent = folder + pattern.substr(0, start);
  const std::string part = pattern.substr(start, slash - start);
  for (const FileEntry& entry : storage_of(parent).list(parent, part.substr(0, wildcard - start))) {
    const bool matches = entry.name == part || ::fnmatch(part.c_str(), entry.name.c_str(),
                                                         FNM_PERIOD | FNM_NOESCAPE) == 0;
    if (!matches || entry.is_folder != (slash != std::string::npos)) continue;
    if (entry.is_folder) {
      add_matches(parent + entry.name + "/", pattern.substr(slash + 1), found);
    } else {
      found.push_back(parent + entry.name);
    }
  }
}

/// A pointer is a few lines of text, so most files are cleared by their size, without a read.
bool is_lfs_pointer(const RandomFile& file) {
  constexpr std::string_view kStart = "version https://git-lfs.";
  return file.size() >= kStart.size() && file.size() < 1024 &&
         read_prefix(file, kStart.size()) == kStart;
}

}  // namespace

Storage& storage_of(const std::string& path) {
  require(!contains(path, '\0'), "the path holds a NUL character");
  if (is_local(path)) return local_storage();
  require(path.starts_with("gs://"), "a path must be local or start with gs://");
#ifdef LOCKSTEP_HAS_GCS
  return cloud_storage();
#else
  fail("this build has no Cloud Storage; configure it with -DLOCKSTEP_WITH_GCS=ON");
#endif
}

bool is_local(const std::string& path) { return path.find("://") == std::string::npos; }

bool file_exists(const std::string& path) {
  return with_context("cannot look for " + path, [&] { return storage_of(path).exists(path); });
}

void remove_file(const std::string& path) {
  with_context("cannot remove " + path, [&] {
    const std::shared_ptr<FolderFence> fence = FolderFence::around(path);
    fence ? fence->remove(path) : storage_of(path).remove(path);
  });
}

std::vector<FileEntry> list_folder(const std::string& path) {
  std::vector<FileEntry> entries =
      with_context("cannot list " + path, [&] { return storage_of(path).list(path, ""); });
  std::sort(entries.begin(), entries.end(), [](const FileEntry& a, const FileEntry& b) {
    return std::tie(a.name, a.is_folder) < std::tie(b.name, b.is_folder);
  });
  return entries;
}

std::vector<std::string> match_files(const std::string& glob) {
  const size_t root = is_local(glob) ? 0 : glob.find("://") + 3;
  std::vector<std::string> found;
  with_context("cannot list " + glob,
               [&] { add_matches(glob.substr(0, root), glob.substr(root), found); });
  std::sort(found.begin(), found.end());
  return found;
}

std::shared_ptr<const char> RandomFile::view(uint64_t offset, size_t size) const {
  const auto copy = std::make_shared<std::string>(blank_bytes(size));
  read_at(offset, copy->data(), size);
  return {copy, copy->data()};
}

void RandomFile::read_at(uint64_t offset, void* target, size_t size) const {
  const uint64_t length = this->size();
  require(offset <= length && size <= length - offset,
          "it is cut short: {} bytes were expected at offset {}, but it has {} in all", size,
          offset, length);
  if (size > 0) read_range(offset, static_cast<char*>(target), size);
}

std::unique_ptr<RandomFile> open_random(const std::string& path) {
  std::unique_ptr<RandomFile> file = storage_of(path).open(path);
  require(!is_lfs_pointer(*file),
          "it is a Git LFS pointer, which only stands in for the real file. Fetch that with `git "
          "lfs pull`");
  return file;
}

std::string read_prefix(const RandomFile& file, size_t size) {
  std::string bytes = blank_bytes(std::min<uint64_t>(size, file.size()));
  file.read_at(0, bytes.data(), bytes.size());
  return bytes;
}

std::string read_prefix(const std::string& path, size_t size) {
  return read_prefix(*open_random(path), size);
}

std::string read_file_start(const std::string& path, size_t size) {
  return with_context("cannot read " + path, [&] { return read_prefix(path, size); });
}

std::string read_file(const std::string& path) { return read_file_start(path, SIZE_MAX); }

std::string blank_bytes(size_t size) {
  try {
    std::string bytes(size, '\0');
    return bytes;
  } catch (const std::bad_alloc&) {
    fail("out of memory: reading it needs {:.1f} MiB", static_cast<double>(size) / (1 << 20));
  }
}

void for_each_piece(const RandomFile& file, uint64_t offset,
                    const std::function<void(std::string_view)>& use) {
  std::string piece;
  for (; offset < file.size(); offset += piece.size()) {
    piece.resize(std::min<uint64_t>(file.best_read_size(), file.size() - offset));
    file.read_at(offset, piece.data(), piece.size());
    use(piece);
  }
}

void write_file(const std::string& path, const RandomFile& contents) {
  with_context("cannot write " + path, [&] {
    const std::shared_ptr<FolderFence> fence = FolderFence::around(path);
    fence ? fence->write(path, contents) : storage_of(path).write(path, contents);
  });
}

void write_file(const std::string& path, std::string_view contents) {
  write_file(path, BorrowedBytes(contents));
}

void check_writable(const std::string& path) {
  with_context("cannot write " + path, [&] { storage_of(path).check_writable(path); });
}

}  // namespace lockstep
