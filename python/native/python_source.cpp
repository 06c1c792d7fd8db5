// A dataset whose batches come from a `lockstep._sources.Source`.
#include "bindings.h"
#include "data/source.h"

namespace lockstep::python {
namespace {

/// The engine copies and drops these without the GIL.
using SharedObject = std::shared_ptr<nb::object>;

SharedObject share(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

class PythonReader : public Reader {
 public:
  PythonReader(SharedObject source, const Pass& pass) : source_(std::move(source)), pass_(pass) {}

  bool next(Item& item) override {
    const nb::gil_scoped_acquire gil;
    if (!batches_) {
      batches_ = share(pass_.peeking ? source_->attr("peek")()
                                     : source_->attr("read")(pass_.number, position_));
    }
    const nb::object batch = nb::steal(PyIter_Next(batches_->ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    if (batch.is_valid()) item = Item::of(to_element(batch));
    return batch.is_valid();
  }

  int64_t skip(int64_t count) override {
    if (batches_ || pass_.peeking) return Reader::skip(count);
    position_ += count;
    return count;
  }

 private:
  SharedObject source_;
  Pass pass_;
  int64_t position_ = 0;
  SharedObject batches_;
};

class PythonSource : public Dataset::Source {
 public:
  explicit PythonSource(nb::handle source)
      : source_(share(nb::borrow(source))),
        description_(nb::cast<std::string>(source.attr("description"))),
        size_(nb::cast<std::optional<int64_t>>(source.attr("size"))),
        seeks_(nb::cast<bool>(source.attr("seeks"))) {}

  ReaderPointer open(const Pass& pass) const override {
    return std::make_unique<PythonReader>(source_, pass);
  }
  int64_t size() const override { return size_.value_or(Dataset::kUnknownSize); }
  void describe(Recipe& recipe) const override {
    recipe.add(description_);
    recipe.replays = recipe.replays || !seeks_;
  }
  Passes passes() const override { return seeks_ ? Passes::Repeatable : Passes::Unrepeatable; }

 private:
  SharedObject source_;
  std::string description_;
  std::optional<int64_t> size_;
  bool seeks_;
};

}  // namespace

Dataset to_dataset(nb::handle source) {
  return dataset_of(std::make_shared<PythonSource>(source)).prefetch();
}

}  // namespace lockstep::python
