#pragma once

#include <optional>

#include "data/source.h"

namespace lockstep {

/// One pass over a dataset of batches, handed out in groups that one program can run.
class BatchStream {
 public:
  BatchStream(const Dataset& batches, int64_t pass);

  /// The next batch, or null at the end. Batches with no rows are passed over.
  const Element* peek();
  /// At most `count` batches of one signature.
  std::vector<Element> take(int64_t count);

 private:
  ReaderPointer reader_;
  std::optional<Element> next_;
};

}  // namespace lockstep
