#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <optional>

#include "core/fail.h"
#include "io/storage.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPendingPrefix = ".lockstep-";
constexpr const char* kPendingEnding = ".partial";

[[noreturn]] void fail_with_errno() { fail("{}", std::generic_category().message(errno)); }

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags)
      : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  ~Descriptor() {
    if (is_open()) ::close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }
  struct stat status() const {
    struct stat found {};
    if (!is_open() || ::fstat(number_, &found) != 0) fail_with_errno();
    return found;
  }

 private:
  int number_;
};

class LocalFile : public RandomFile {
 public:
  explicit LocalFile(const std::string& path) : file_(path, O_RDONLY | O_NONBLOCK) {
    const struct stat status = file_.status();
    require(S_ISREG(status.st_mode), "it is {}",
            S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
    size_ = status.st_size;
  }
  uint64_t size() const override { return size_; }
  bool maps_views() const override { return true; }

  std::shared_ptr<const char> view(uint64_t offset, size_t size) const override {
    // Touching a mapping past the end of its file would kill the process.
    const bool is_there = offset + size <= static_cast<uint64_t>(file_.status().st_size);
    auto mapped = is_there ? map_range(file_.number(), offset, size) : nullptr;
    return mapped ? mapped : RandomFile::view(offset, size);
  }

 private:
  void read_range(uint64_t offset, char* target, size_t size) const override {
    for (size_t done = 0; done < size;) {
      const ssize_t count = ::pread(file_.number(), target + done, size - done, offset + done);
      if (count < 0 && errno != EINTR) fail_with_errno();
      require(count != 0, "it was cut short while it was read");
      done += std::max<ssize_t>(count, 0);
    }
  }

  Descriptor file_;
  uint64_t size_ = 0;
};

/// A new file beside a target, which is removed unless it replaces that target. Its lock tells
/// others that the writer lives, which a process id cannot do across containers and hosts.
class PendingFile {
 public:
  explicit PendingFile(const std::string& path) : target_(prepare(path)) {
    while (!claim_new_name()) continue;
  }
  ~PendingFile() {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  void commit(const RandomFile& contents) {
    // A private file stays private.
    if (struct stat before{}; ::stat(target_.c_str(), &before) == 0)
      ::fchmod(file_->number(), before.st_mode & ACCESSPERMS);
    for_each_piece(contents, 0, [&](std::string_view rest) {
      while (!rest.empty()) {
        const ssize_t count = ::write(file_->number(), rest.data(), rest.size());
        if (count < 0 && errno != EINTR) fail_with_errno();
        rest.remove_prefix(std::max<ssize_t>(count, 0));
      }
    });
    if (::fsync(file_->number()) != 0 || ::rename(temporary_.c_str(), target_.c_str()) != 0)
      fail_with_errno();
    temporary_.clear();
    const Descriptor folder(target_.parent_path(), O_RDONLY | O_DIRECTORY);
    if (folder.is_open()) ::fsync(folder.number());
  }

 private:
  static fs::path prepare(const std::string& path) {
    require(!path.empty(), "the path is empty");
    std::error_code error;
    // Through a link to the file itself, so that the link survives.
    fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
    if (!error) fs::create_directories(target.parent_path(), error);
    if (error) fail("its folder cannot be made: {}", error.message());
    const fs::file_status status = fs::status(target, error);
    require(target.has_filename() && !fs::is_directory(status), "it is a folder");
    require(!fs::exists(status) || fs::is_regular_file(status), "it is not a regular file");
    return target;
  }

  bool claim_new_name() {
    static std::atomic<int> serial = 0;
    temporary_ = target_.parent_path() /
                 text("{}{}-{}{}", kPendingPrefix, ::getpid(), ++serial, kPendingEnding);
    file_.emplace(temporary_, O_WRONLY | O_CREAT | O_EXCL);
    if (!file_->is_open() && errno == EEXIST) return false;
    if (!file_->is_open()) fail_with_errno();
    ::flock(file_->number(), LOCK_EX);
    // Before the lock, it could be taken for abandoned and removed.
    return file_->status().st_nlink > 0;
  }

  fs::path target_;
  fs::path temporary_;
  std::optional<Descriptor> file_;
};

class LocalStorage : public Storage {
 public:
  std::unique_ptr<RandomFile> open(const std::string& path) override {
    return std::make_unique<LocalFile>(path);
  }
  void write(const std::string& path, const RandomFile& contents) override {
    PendingFile(path).commit(contents);
  }
  void check_writable(const std::string& path) override { const PendingFile probe(path); }

  bool exists(const std::string& path) override {
    struct stat status {};
    if (::stat(path.c_str(), &status) == 0) return !S_ISDIR(status.st_mode);
    if (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG) fail_with_errno();
    return false;
  }

  void remove(const std::string& path) override {
    if (::unlink(path.c_str()) != 0 && errno != ENOENT && errno != ENOTDIR) fail_with_errno();
  }

  std::vector<FileEntry> list(const std::string& folder, const std::string& prefix) override {
    std::vector<FileEntry> entries;
    std::error_code error;
    for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
         !error && entry != end; entry.increment(error)) {
      std::string name = entry->path().filename();
      struct stat status {};
      // A file may vanish meanwhile, and a link may lead nowhere.
      if (!name.starts_with(prefix) || ::stat(entry->path().c_str(), &status) != 0) continue;
      const bool is_folder = S_ISDIR(status.st_mode);
      entries.push_back(
          {std::move(name), is_folder, is_folder ? 0 : static_cast<uint64_t>(status.st_size)});
    }
    const bool missing =
        error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory;
    if (error && !missing) fail("{}", error.message());
    return entries;
  }
};

}  // namespace

std::shared_ptr<const char> map_range(int descriptor, uint64_t offset, size_t size) {
  const size_t lead = offset % ::sysconf(_SC_PAGESIZE);
  const size_t length = lead + size;
  void* const start = ::mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor, offset - lead);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<const char*>(start) + lead, [=](const char*) { ::munmap(start, length); }};
}

Storage& local_storage() {
  static LocalStorage storage;
  return storage;
}

void remove_abandoned_writes(const std::string& folder) {
  // An upload that is not finished leaves no object.
  if (!is_local(folder)) return;
  for (const FileEntry& entry : list_folder(folder)) {
    if (!entry.name.starts_with(kPendingPrefix) || !entry.name.ends_with(kPendingEnding)) continue;
    const fs::path path = fs::path(folder) / entry.name;
    const Descriptor file(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW);
    if (file.is_open() && ::flock(file.number(), LOCK_EX | LOCK_NB) == 0) ::unlink(path.c_str());
  }
}

}  // namespace lockstep
