#include "train/class_weights.h"

#include <cmath>

#include "core/fail.h"
#include "core/numbers.h"
#include "lockstep/classes.h"

namespace lockstep {
namespace {

/// A sequence of class numbers looks like a one-hot row, so the model has to tell them apart.
class TargetForm {
 public:
  explicit TargetForm(const Model& model) {
    if (model.outputs().size() == 1) output_ = model.outputs().shape();
    for (const Loss& loss : model.compile_options().loss)
      is_sparse_ = loss.to_config()["class_name"] == Config("SparseCategoricalCrossentropy");
  }

  bool holds_numbers(const Shape& targets) const {
    return is_sparse_ || targets.rank() < std::max(output_.rank(), 2) || targets.back() == 1;
  }

 private:
  Shape output_;
  bool is_sparse_ = false;
};

std::vector<int64_t> classes_in(const Element& batch, const TargetForm& form) {
  require(batch.y.size() == 1,
          "class_weight needs a model with one output, but the data has {} targets",
          batch.y.size());
  require(batch.sample_weight.empty(), "class_weight and sample_weight cannot be used together");
  const Shape& shape = batch.y.shape();
  const std::vector<float> targets = batch.y[0].to_vector();
  const int64_t width = form.holds_numbers(shape) ? 1 : shape.back();
  std::vector<int64_t> labels;
  for (auto row = targets.begin(); row != targets.end(); row += width) {
    require(std::count_if(row, row + width, [](float value) { return value >= 1; }) <= 1,
            "class_weight needs one class in each row of the targets, but a row of {} has several. "
            "Give sample_weight instead",
            shape);
    labels.push_back(width == 1 ? std::llrint(*row) : std::max_element(row, row + width) - row);
  }
  return labels;
}

Element weigh_classes(Element batch, const TargetForm& form,
                      const std::map<int, double>& class_weight) {
  std::vector<double> weights;
  for (const int64_t label : classes_in(batch, form)) {
    const auto listed =
        std::in_range<int>(label) ? class_weight.find(static_cast<int>(label)) : class_weight.end();
    weights.push_back(listed == class_weight.end() ? 1 : listed->second);
  }
  const Shape& shape = batch.y.shape();
  const bool has_class_axis = shape.rank() > 1 && (shape.back() == 1 || !form.holds_numbers(shape));
  batch.sample_weight = Array(weights, has_class_axis ? shape.axes(0, -1) : shape);
  return batch;
}

}  // namespace

std::map<int, double> balance_classes(const Survey& survey) {
  const TargetForm form(survey.model);
  std::map<int, double> weights;
  double rows = 0;
  survey.for_each_batch([&](const Element& batch) {
    for (const int64_t label : classes_in(batch, form)) {
      // A loss may ignore the label -1.
      if (label < 0 || label > INT32_MAX) continue;
      ++weights[static_cast<int>(label)];
      ++rows;
    }
  });
  for (auto& [label, weight] : weights) weight = rows / (count_of(weights) * weight);
  return weights;
}

std::map<int, double> balanced_class_weight(const Model& model, const Data& data) {
  return balance_classes({model, data});
}

Dataset with_class_weights(const Dataset& batches, const Model& model,
                           const std::map<int, double>& class_weight) {
  return batches.map([form = TargetForm(model), class_weight](const Element& batch) {
    return weigh_classes(batch, form, class_weight);
  });
}

}  // namespace lockstep
