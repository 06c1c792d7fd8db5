#pragma once

#include <functional>

#include "core/numbers.h"
#include "lockstep/dataset.h"

namespace lockstep {

/// A cheap check that data is still the same. It guards against mistakes, not against forgery.
class Digest {
 public:
  void add(std::string_view bytes);
  void add(const Array& array);
  /// Adds the whole contents of each, but not its path, so that a copy is the same.
  void add_files(const std::vector<std::string>& paths);
  /// Adds all of `size` bytes if there are at most `most`, and else samples from first to last.
  void add_sampled(uint64_t size, uint64_t most,
                   const std::function<void(uint64_t offset, char* target, size_t count)>& read);
  std::string text() const;

 private:
  uint32_t value_ = 0;
};

/// Of every byte of the arrays and files that a dataset comes from. The first call reads them all.
std::string digest_of_contents(const Dataset& data);

}  // namespace lockstep
