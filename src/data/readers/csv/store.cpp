#include "data/readers/csv/store.h"

#include <cstring>

#include "core/fail.h"
#include "data/readers/file_rows.h"
#include "data/source.h"

namespace lockstep {
namespace {

struct TextPlace {
  uint64_t offset = 0;
  uint64_t size = 0;
};

class CsvRows : public LazyRows {
 public:
  CsvRows(std::shared_ptr<const RandomFile> numbers, size_t row_bytes,
          std::shared_ptr<const RandomFile> texts, CsvColumns columns,
          std::vector<int32_t> class_of)
      : row_bytes_(row_bytes),
        rows_(std::move(numbers), 0, row_bytes, true),
        texts_(std::move(texts)),
        columns_(std::move(columns)),
        class_of_(std::move(class_of)) {}

  Element read(int64_t row) const override {
    std::string numbers(row_bytes_, '\0');
    rows_.read(row, numbers.data());
    const char* next_number = numbers.data();
    const auto take_numbers = [&](DType dtype, const Shape& shape) {
      Array values = Array::copy_of(next_number, dtype, shape);
      next_number += values.byte_size();
      return values;
    };
    const std::string texts = texts_of(numbers);
    const char* next_text = texts.data();
    const auto take_texts = [&](int64_t count) {
      std::vector<std::string> cells;
      while (std::ssize(cells) < count) next_text += cells.emplace_back(next_text).size() + 1;
      return Array::of_texts(std::move(cells));
    };

    Element element;
    for (const CsvInput& input : columns_.inputs) {
      element.x.add(input.dtype == DType::String ? take_texts(input.columns)
                                                 : take_numbers(input.dtype, {input.columns}));
    }
    if (const int64_t targets = std::ssize(columns_.targets); targets > 0) {
      const Array y = take_numbers(DType::Float32, targets == 1 ? Shape() : Shape{targets});
      element.y =
          class_of_.empty()
              ? y
              : Array::copy_of(&class_of_[static_cast<size_t>(*y.data<float>())], DType::Int32, {});
    }
    if (columns_.sample_weight) element.sample_weight = take_numbers(DType::Float32, {});
    return element;
  }

 private:
  std::string texts_of(const std::string& numbers) const {
    if (texts_->size() == 0) return {};
    TextPlace place;
    std::memcpy(&place, numbers.data() + numbers.size() - sizeof(place), sizeof(place));
    std::string texts(place.size, '\0');
    texts_->read_at(place.offset, texts.data(), texts.size());
    return texts;
  }

  size_t row_bytes_;
  FileRows rows_;
  std::shared_ptr<const RandomFile> texts_;
  CsvColumns columns_;
  std::vector<int32_t> class_of_;
};

}  // namespace

void CsvStore::start_row() {
  row_.clear();
  row_texts_.clear();
}

void CsvStore::end_row() {
  if (!row_texts_.empty()) {
    add_number(TextPlace{texts_->size(), row_texts_.size()});
    texts_->append(row_texts_.data(), row_texts_.size());
    digest_.add(row_texts_);
  }
  numbers_->append(row_.data(), row_.size());
  digest_.add(row_);
  ++count_;
}

Dataset CsvStore::finish(const CsvColumns& columns, const std::vector<int32_t>& class_of) {
  digest_.add(join(class_of));
  const auto rows =
      std::make_shared<CsvRows>(numbers_, numbers_->size() / count_, texts_, columns, class_of);
  return dataset_of_rows(RowRange{Item{.row = 0, .lazy = rows}, count_}, "CSV",
                         [detail = text("with {} features, {}", columns.features.size(),
                                        digest_.text())] { return detail; });
}

}  // namespace lockstep
