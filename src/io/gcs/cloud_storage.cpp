#include <set>

#include "core/fail.h"
#include "io/gcs/client.h"
#include "io/storage.h"

namespace lockstep::gcs {
namespace {

class CloudStorage : public Storage {
 public:
  std::unique_ptr<RandomFile> open(const std::string& path) override {
    return open_object(client_, ObjectPath(path));
  }
  void write(const std::string& path, const RandomFile& contents) override {
    upload_object(client_, ObjectPath(path), contents, {});
  }
  void check_writable(const std::string& path) override { check_upload(client_, ObjectPath(path)); }
  bool exists(const std::string& path) override { return reaches("GET", ObjectPath(path)); }
  void remove(const std::string& path) override { reaches("DELETE", ObjectPath(path)); }

  FileVersion version_of(const std::string& path) override {
    const ObjectPath object(path);
    require(!object.name.empty() && !object.name.ends_with('/'), "it is a folder");
    const Response response = client_.send({.url = object.url()});
    if (response.status == 404) return {.generation = "0"};
    if (!response.succeeded()) client_.refuse(response);
    const Config metadata = Config::parse(response.body);
    return {true, text_field(metadata, "generation"), checksum_of_object(metadata)};
  }
  bool write_if(const std::string& path, const RandomFile& contents,
                const Precondition& precondition) override {
    return upload_object(client_, ObjectPath(path), contents, precondition);
  }
  bool remove_if(const std::string& path, const Precondition& precondition) override {
    const std::string& generation = precondition.generation;
    if (generation == "0") return true;
    const std::string query =
        generation.empty() ? "" : "?ifGenerationMatch=" + percent_encoded(generation);
    const Response response =
        client_.send({.method = "DELETE", .url = ObjectPath(path).url() + query});
    if (response.status == 412) return false;
    if (!response.succeeded() && response.status != 404) client_.refuse(response);
    return true;
  }

  std::vector<FileEntry> list(const std::string& folder, const std::string& prefix) override {
    const ObjectPath path(folder + "/");
    const std::string url =
        text("{}?delimiter=%2F&prefix={}&fields={}", path.list_url(),
             percent_encoded(path.name + prefix),
             percent_encoded("items(name,size,crc32c,contentEncoding),prefixes,nextPageToken"));
    std::vector<FileEntry> entries;
    std::set<std::string> pages;
    for (std::string page; pages.insert(page).second;) {
      const Response response =
          client_.send({.url = page.empty() ? url : url + "&pageToken=" + percent_encoded(page)});
      require(response.status != 404, "there is no bucket {}", path.bucket);
      if (!response.succeeded()) client_.refuse(response);
      const Config listing = Config::parse(response.body);
      add_entries(listing, path.name, entries);
      if (!listing["nextPageToken"].is_text()) return entries;
      page = listing["nextPageToken"].text();
      if (page.empty()) return entries;
    }
    fail("the server gave the same page of its list twice");
  }

 private:
  /// Whether the object was there.
  bool reaches(const char* method, const ObjectPath& path) {
    if (path.name.empty() || path.name.ends_with('/')) return false;
    const Response response = client_.send({.method = method, .url = path.url()});
    if (!response.succeeded() && response.status != 404) client_.refuse(response);
    return response.succeeded();
  }

  static void add_entries(const Config& listing, const std::string& folder,
                          std::vector<FileEntry>& entries) {
    const auto add = [&](const std::string& full_name, bool is_folder, uint64_t size,
                         std::optional<uint32_t> checksum) {
      std::string name = full_name.starts_with(folder) ? full_name.substr(folder.size()) : "";
      if (is_folder && name.ends_with('/')) name.pop_back();
      // Some tools mark a folder with an empty object of its name.
      if (!name.empty() && !contains(name, '/'))
        entries.push_back({name, is_folder, size, checksum});
    };
    if (listing["items"].is_list()) {
      for (const Config& item : listing["items"].items())
        add(item["name"].text(), false, size_of_object(item), checksum_of_object(item));
    }
    if (listing["prefixes"].is_list()) {
      for (const Config& name : listing["prefixes"].items()) add(name.text(), true, 0, {});
    }
  }

  Client client_;
};

}  // namespace
}  // namespace lockstep::gcs

lockstep::Storage& lockstep::cloud_storage() {
  // Never destroyed, since a thread may still read while the program exits.
  static Storage* const storage = new gcs::CloudStorage;
  return *storage;
}
