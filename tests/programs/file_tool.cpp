// Runs the file functions for tests in Python, any number in a row: file_tool (ACTION PATH)...

#include <chrono>
#include <iostream>
#include <thread>

#include "io/file.h"

namespace ls = lockstep;

namespace {

/// In small pieces, as a reader of records takes it.
void print_stream(ls::ByteStream& stream) {
  std::string piece(1000, '\0');
  while (const size_t count = stream.read_up_to(piece.data(), piece.size()))
    std::cout.write(piece.data(), static_cast<std::streamsize>(count));
}

void perform(const std::string& action, const std::string& path, std::string& held) {
  if (action == "take") held = ls::read_file(path);
  if (action == "put") ls::write_file(path, held);
  if (action == "cat") std::cout << ls::read_file(path);
  if (action == "stream") print_stream(*ls::open_file(path));
  if (action == "tail") print_stream(*ls::open_file(path, ls::open_random(path)->size() - 10));
  if (action == "probe") ls::check_writable(path);
  if (action == "remove") ls::remove_file(path);
  if (action == "exists") std::cout << (ls::file_exists(path) ? "yes\n" : "no\n");
  if (action == "sleep") std::this_thread::sleep_for(std::chrono::seconds(std::stoi(path)));
  if (action == "match") {
    for (const std::string& found : ls::match_files(path)) std::cout << found << '\n';
  }
  if (action == "list") {
    for (const ls::FileEntry& entry : ls::list_folder(path))
      std::cout << entry.name << (entry.is_folder ? "/" : " " + std::to_string(entry.size)) << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::string held;
  for (int i = 1; i + 1 < argc; i += 2) perform(argv[i], argv[i + 1], held);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
