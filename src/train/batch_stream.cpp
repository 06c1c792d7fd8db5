#include "train/batch_stream.h"

#include "runtime/compiled_step.h"

namespace lockstep {

BatchStream::BatchStream(const Dataset& batches, int64_t pass)
    : reader_(batches.source().open({static_cast<uint64_t>(pass)})) {}

const Element* BatchStream::peek() {
  for (Item item; !next_ && reader_->next(item);) {
    next_ = item.element();
    if (count_rows(*next_) == 0) next_.reset();
  }
  return next_ ? &*next_ : nullptr;
}

std::vector<Element> BatchStream::take(int64_t count) {
  std::vector<Element> group;
  while (std::ssize(group) < count && peek() != nullptr && next_ &&
         (group.empty() || have_same_signature(group.front(), *next_))) {
    group.push_back(std::move(*next_));
    next_.reset();
  }
  return group;
}

}  // namespace lockstep
