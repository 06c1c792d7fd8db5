#include "core/fail.h"
#include "data/combination.h"

namespace lockstep {
namespace {

/// Adds the arrays under `name`, or under their own names.
void add_arrays(Arrays& target, const Arrays& arrays, const std::string& name) {
  require(name.empty() || arrays.size() == 1, "zip: the part \"{}\" has {} inputs, not one", name,
          arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    const std::string own = name.empty() && i < arrays.names().size() ? arrays.names()[i] : name;
    require(target.empty() || own.empty() == target.names().empty(),
            "zip: some arrays have names and others have none; name the parts");
    require(!contains(target.names(), own), "zip: two arrays are named \"{}\"", own);
    own.empty() ? target.add(arrays[i]) : target.add(own, arrays[i]);
  }
}

/// An element of each part, joined when it is needed.
class ZippedItems : public LazyRows {
 public:
  ZippedItems(std::shared_ptr<const Labelled<Dataset>> roles, std::vector<Item> items)
      : roles_(std::move(roles)), items_(std::move(items)) {}

  Element read(int64_t /*row*/) const override {
    Element joined;
    size_t index = 0;
    for (const auto& [parts, target] :
         {std::pair(&roles_->x, &joined.x), std::pair(&roles_->y, &joined.y),
          std::pair(&roles_->sample_weight, &joined.sample_weight)}) {
      for (size_t i = 0; i < parts->size(); ++i) {
        const Element part = items_[index++].element();
        add_arrays(*target, part.x, i < parts->names().size() ? parts->names()[i] : "");
        add_arrays(joined.y, part.y, "");
        add_arrays(joined.sample_weight, part.sample_weight, "");
      }
    }
    return joined;
  }
  int concurrency() const override {
    int most = 1;
    for (const Item& item : items_) most = std::max(most, item.concurrency());
    return most;
  }

 private:
  std::shared_ptr<const Labelled<Dataset>> roles_;
  std::vector<Item> items_;
};

struct ZippedRows : LazyRows {
  Element read(int64_t row) const override { return at(row).read(0); }
  int concurrency() const override { return at(0).concurrency(); }
  ZippedItems at(int64_t row) const {
    std::vector<Item> items;
    for (const RowRange& rows : parts) items.push_back(rows.at(row));
    return {roles, items};
  }

  std::shared_ptr<const Labelled<Dataset>> roles;
  std::vector<RowRange> parts;
};

class SideBySideReader : public Reader {
 public:
  SideBySideReader(std::shared_ptr<const Labelled<Dataset>> roles, const Pass& pass)
      : roles_(std::move(roles)) {
    roles_->for_each([&](const Dataset& part) { readers_.push_back(source_of(part).open(pass)); });
  }

  bool next(Item& item) override {
    std::vector<Item> items(readers_.size());
    for (size_t i = 0; i < readers_.size() && !ended_; ++i) ended_ = !readers_[i]->next(items[i]);
    if (!ended_) item = {.lazy = std::make_shared<ZippedItems>(roles_, std::move(items))};
    return !ended_;
  }

  // In growing steps, so that an endless part does not run far past the end of another.
  int64_t skip(int64_t count) override {
    int64_t skipped = 0;
    while (skipped < count && !ended_) {
      const int64_t wanted = std::min(count - skipped, std::max<int64_t>(skipped, 1 << 16));
      int64_t passed = wanted;
      for (const ReaderPointer& reader : readers_) passed = reader->skip(passed);
      ended_ = passed < wanted;
      skipped += passed;
    }
    return skipped;
  }

 private:
  std::shared_ptr<const Labelled<Dataset>> roles_;
  std::vector<ReaderPointer> readers_;
  bool ended_ = false;
};

class SideBySide : public Combination {
 public:
  explicit SideBySide(const Labelled<Dataset>& roles)
      : Combination({}), roles_(std::make_shared<Labelled<Dataset>>(roles)) {
    roles.for_each([&](const Dataset& part) { parts_.push_back(part); });
  }

  ReaderPointer open(const Pass& pass) const override {
    return std::make_unique<SideBySideReader>(roles_, pass.of_whole_batches());
  }
  int64_t size() const override {
    if (has_part_of_size(Dataset::kUnknownSize)) return Dataset::kUnknownSize;
    int64_t least = Dataset::kInfinite;
    for (const Dataset& part : parts_) {
      if (part.size() >= 0 && (least < 0 || part.size() < least)) least = part.size();
    }
    return least;
  }
  void describe(Recipe& recipe) const override {
    Combination::describe(recipe);
    recipe.add(text("zip of {} inputs, {} targets and {} weights", roles_->x.size(),
                    roles_->y.size(), roles_->sample_weight.size()));
  }
  std::optional<RowRange> plain_rows() const override {
    const auto zipped = std::make_shared<ZippedRows>();
    zipped->roles = roles_;
    for (const Dataset& part : parts_) {
      const std::optional<RowRange> rows = source_of(part).plain_rows();
      if (!rows) return std::nullopt;
      zipped->parts.push_back(*rows);
    }
    return RowRange{Item{.row = 0, .lazy = zipped}, size()};
  }

 private:
  std::shared_ptr<const Labelled<Dataset>> roles_;
};

}  // namespace

Dataset Dataset::zip(const Labelled<Dataset>& parts) {
  require(!parts.x.empty(), "zip needs at least one dataset as x");
  return dataset_of(std::make_shared<SideBySide>(parts));
}

}  // namespace lockstep
