#pragma once

#include <cstdint>
#include <string>

namespace lockstep {

/// Writes the scalars of one TensorBoard run, which is a folder of event files.
///
/// Each flush makes a new file. Appending would not be atomic, and a running TensorBoard keeps its
/// files open, so it would not see one that is replaced.
class EventWriter {
 public:
  struct Position {
    /// The time that names its files.
    double started = 0;
    std::int64_t files = 0;
    /// Not yet in a file.
    std::string records{};
  };

  explicit EventWriter(std::string folder);
  /// Flushes what a failed run left, and only warns if it cannot.
  ~EventWriter();
  EventWriter(const EventWriter&) = delete;
  EventWriter& operator=(const EventWriter&) = delete;

  void check_writable() const;
  void add_scalar(const std::string& tag, std::int64_t step, double value);
  void flush();

  const Position& position() const { return position_; }
  /// Carries on from where an earlier writer once was, and removes the files that it wrote later.
  void go_back_to(const Position& position);

 private:
  std::string path_of(std::int64_t file) const;

  std::string folder_;
  Position position_;
};

}  // namespace lockstep
