#include "io/folder_fence.h"

#include <map>
#include <random>

#include "core/fail.h"
#include "io/crc32c.h"
#include "io/joined_file.h"

namespace lockstep {
namespace {

struct Fences {
  std::mutex mutex;
  /// By their guarded folders, so an inner one comes after those around it.
  std::map<std::string, std::shared_ptr<FolderFence>> raised;
};

Fences& fences() {
  // Never destroyed, since a thread may still write while the program exits.
  static auto* const all = new Fences;
  return *all;
}

std::string with_single_slashes(std::string path) {
  path.erase(
      std::unique(path.begin(), path.end(), [](char a, char b) { return a == '/' && b == a; }),
      path.end());
  return path;
}

}  // namespace

std::shared_ptr<FolderFence> FolderFence::raise(const std::string& folder,
                                                const std::string& guarded) {
  auto fence = std::make_shared<FolderFence>(folder, guarded);
  const std::scoped_lock lock(fences().mutex);
  std::shared_ptr<FolderFence>& place = fences().raised[with_single_slashes(guarded + "/")];
  if (place && !place->is_lowered_) return nullptr;
  return place = fence;
}

std::shared_ptr<FolderFence> FolderFence::around(const std::string& path) {
  const std::string plain = with_single_slashes(path);
  std::shared_ptr<FolderFence> innermost;
  const std::scoped_lock lock(fences().mutex);
  for (const auto& [guarded, fence] : fences().raised) {
    if (plain.starts_with(guarded)) innermost = fence;
  }
  return innermost;
}

FolderFence::FolderFence(std::string folder, std::string guarded)
    : folder_(std::move(folder)), guarded_(std::move(guarded)) {}

void FolderFence::lower() {
  const std::scoped_lock lock(mutex_, fences().mutex);
  is_lowered_ = true;
  if (!is_displaced_) fences().raised.erase(with_single_slashes(guarded_ + "/"));
}

FolderFence::Mark FolderFence::read_mark() const {
  return with_context("cannot read " + mark_path_, [&]() -> Mark {
    const FileVersion version = storage_of(mark_path_).version_of(mark_path_);
    if (!version.exists || version.checksum) return {version.generation, version.checksum};
    return {version.generation, checksum_of(*open_random(mark_path_))};
  });
}

bool FolderFence::has_files() const {
  return std::ranges::any_of(list_folder(folder_),
                             [](const FileEntry& entry) { return !entry.name.starts_with('.'); });
}

bool FolderFence::claim(const Mark& found) {
  // This job saw nothing to go on from, so what has come since is of another run.
  const auto is_too_late = [&] { return !had_files_ && has_files(); };
  if (is_too_late()) return false;
  std::random_device random;
  const std::string mark = text("{:08x}{:08x}\n", random(), random());
  const bool is_written =
      storage_of(mark_path_).write_if(mark_path_, BorrowedBytes(mark), {found.generation});
  expected_ = crc32c(mark);
  has_claimed_ = true;
  // A write that is sent again after its answer was lost is refused, though it held.
  return (is_written || read_mark().checksum == expected_) && !is_too_late();
}

void FolderFence::confirm() {
  const std::scoped_lock lock(mutex_);
  if (!is_displaced_) {
    const Mark found = read_mark();
    is_displaced_ = found.checksum != expected_ || (!has_claimed_ && !claim(found));
  }
  require(!is_displaced_,
          "another job has written to {} since this one started; give each job a folder of its own",
          guarded_);
}

void FolderFence::change(const std::string& path,
                         const std::function<bool(const Precondition&)>& attempt) {
  // It goes round again after the last write of a job that we displaced, or a lost answer.
  for (int attempts = 0; attempts < 4; ++attempts) {
    const Precondition unchanged{storage_of(path).version_of(path).generation, [&] { confirm(); }};
    confirm();
    if (attempt(unchanged)) return;
  }
  fail("something else keeps replacing it");
}

void FolderFence::write(const std::string& path, const RandomFile& contents) {
  change(path, [&](const Precondition& unchanged) {
    return storage_of(path).write_if(path, contents, unchanged);
  });
}

void FolderFence::remove(const std::string& path) {
  change(path, [&](const Precondition& unchanged) {
    return storage_of(path).remove_if(path, unchanged);
  });
}

}  // namespace lockstep
