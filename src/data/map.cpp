#include "backend/cpu/cpu_device.h"
#include "core/fail.h"
#include "data/background.h"

namespace lockstep {
namespace {

class MapReader : public Reader {
 public:
  MapReader(ReaderPointer upstream, ItemFunction function)
      : upstream_(std::move(upstream)), function_(std::move(function)) {}

  bool next(Item& item) override {
    if (!upstream_->next(item)) return false;
    item = function_(item);
    return true;
  }
  int64_t skip(int64_t count) override { return upstream_->skip(count); }

 private:
  ReaderPointer upstream_;
  ItemFunction function_;
};

class Mapping : public Transform {
 public:
  Mapping(Dataset upstream, ItemFunction function, int threads, bool rowwise)
      : Transform(std::move(upstream)),
        function_(std::move(function)),
        threads_(threads),
        rowwise_(rowwise) {}

  ReaderPointer open(const Pass& pass) const override {
    const Pass above = rowwise_ ? pass : pass.of_whole_batches();
    if (threads_ == 1 || pass.peeking)
      return std::make_unique<MapReader>(source_of(upstream_).open(above), function_);
    return read_in_background(source_of(upstream_).open(above), threads_, 2 * threads_, function_);
  }

 private:
  ItemFunction function_;
  int threads_;
  bool rowwise_;
};

}  // namespace

Dataset Dataset::map(std::function<Element(const Element&)> function,
                     const MapOptions& options) const {
  constexpr int kMostThreads = 1024;
  require(function != nullptr, "map: the function is empty");
  require(options.threads >= 0 && options.threads <= kMostThreads,
          "map: threads must be from 0 to {}, got {}", kMostThreads, options.threads);
  const auto on_item = [function = std::move(function)](const Item& item) {
    Item mapped = Item::of(function(item.element()));
    mapped.global_rows = item.global_rows;
    return mapped;
  };
  return dataset_of(std::make_shared<Mapping>(
      *this, on_item, options.threads > 0 ? options.threads : cpu_core_count(), options.rowwise));
}

}  // namespace lockstep
