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
  explicit EventWriter(std::string folder) : folder_(std::move(folder)) {}
  /// Flushes what a failed run left, and only warns if it cannot.
  ~EventWriter();
  EventWriter(const EventWriter&) = delete;
  EventWriter& operator=(const EventWriter&) = delete;

  void check_writable() const;
  void add_scalar(const std::string& tag, std::int64_t step, double value);
  void flush();

 private:
  std::string next_path() const;

  std::string folder_;
  std::string records_;
};

}  // namespace lockstep
