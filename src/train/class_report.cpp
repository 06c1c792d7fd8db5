#include <cmath>

#include "core/fail.h"
#include "core/numbers.h"
#include "formats/confusion_chart.h"
#include "lockstep/classes.h"
#include "lockstep/ops.h"
#include "train/model_state.h"

namespace lockstep {
namespace {

/// A model whose test step also counts its answers. It has a state of its own, so that the steps of
/// the original stay as they are.
class TallyingModel : public Model {
 public:
  TallyingModel(const Model& model, const ClassReportOptions& options, int64_t classes)
      : Model(static_cast<const Layer&>(model)), options_(options), classes_(classes) {
    compile(model.compile_options());
    for (Variable* counts : {&actual, &predicted, &correct})
      *counts = Variable(Array::zeros({classes}, DType::Int32));
    if (options.with_matrix) pairs = Variable(Array::zeros({classes * classes}, DType::Int32));
  }

  Logs test_step(const Batch& batch) override {
    const Tensors predictions = (*this)(batch.x);
    Logs logs = compute_metrics(batch, predictions, compute_loss(batch, predictions));
    tally(batch.y, predictions);
    return logs;
  }

  Variable actual, predicted, correct, pairs;

 private:
  void tally(const Tensor& targets, const Tensor& output) const {
    const int64_t width = output.rank() > 1 ? output.dim(-1) : 1;
    const Tensor scores = reshape(cast(output, DType::Float32), {-1, width});
    const Tensor y = reshape(cast(targets, DType::Float32), {scores.dim(0), -1});
    const Tensor answer =
        width > 1 ? argmax(scores) : cast(squeeze(scores, -1) > options_.threshold, DType::Int32);
    const Tensor label =
        y.dim(1) > 1 ? argmax(y)
                     : cast(width > 1 ? squeeze(y, -1) : squeeze(y, -1) > 0.5, DType::Int32);
    // A label out of range has passed the loss only if that ignores it.
    const Tensor inside = clip(label, 0, classes_ - 1);
    Tensor counts = cast(equal(inside, label), DType::Int32);
    if (const Tensor mask = output.mask(); mask.defined() && mask.shape().elements() == y.dim(0))
      counts = counts * cast(reshape(mask, {-1}), DType::Int32);
    actual.assign_add(segment_sum(counts, inside, classes_));
    predicted.assign_add(segment_sum(counts, answer, classes_));
    correct.assign_add(segment_sum(where(equal(answer, label), counts, 0), inside, classes_));
    if (pairs.defined())
      pairs.assign_add(segment_sum(counts, inside * classes_ + answer, classes_ * classes_));
  }

  const ClassReportOptions& options_;
  int64_t classes_;
};

double share_of(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : NAN;
}

}  // namespace

double ClassReport::Class::precision() const { return share_of(correct, predicted); }

double ClassReport::Class::recall() const { return share_of(correct, actual); }

// The names come last, where their widths cannot shift a column.
std::string ClassReport::table() const {
  const auto cell = [](double share) { return std::isnan(share) ? "-" : text("{:.4f}", share); };
  constexpr std::string_view kRow = "{:>9}  {:>6}  {:>8}  {}\n";
  std::string lines = text(kRow, "precision", "recall", "rows", "class");
  for (const Class& one : classes) {
    std::string label = one.label;
    std::ranges::replace_if(
        label, [](unsigned char c) { return c < ' '; }, ' ');
    lines += text(kRow, cell(one.precision()), cell(one.recall()), one.actual, label);
  }
  return lines;
}

std::string ClassReport::to_svg() const {
  require(matrix.size() == classes.size(), "the report has no matrix; ask for it with with_matrix");
  std::vector<std::string> labels;
  for (const Class& one : classes) labels.push_back(one.label);
  return draw_confusion_matrix(labels, matrix);
}

ClassReport evaluate_classes(const Model& model, const Data& data,
                             const ClassReportOptions& options) {
  constexpr int64_t kMostInMatrix = 1000;
  require(model.outputs().size() == 1, "a classifier has one output, but the model has {}",
          model.outputs().size());
  const Shape output = model.outputs().shape();
  const int64_t width = output.rank() > 1 ? output.back() : 1;
  require(width > 0, "the model's output of shape {} leaves the number of classes open", output);
  const int64_t classes = std::max<int64_t>(width, 2);
  require(!options.with_matrix || classes <= kMostInMatrix,
          "the model has {} classes; the limit for a confusion matrix is {}", classes,
          kMostInMatrix);

  TallyingModel tallying(model, options, classes);
  ClassReport report{tallying.evaluate(data, options.run), {}, {}};
  const auto actual = tallying.actual.value().to_vector<int64_t>();
  const auto predicted = tallying.predicted.value().to_vector<int64_t>();
  const auto correct = tallying.correct.value().to_vector<int64_t>();
  const Array pairs =
      options.with_matrix ? tallying.pairs.value().reshape({classes, classes}) : Array();
  for (int64_t i = 0; i < classes; ++i) {
    report.classes.push_back(
        ClassReport::Class{i < std::ssize(options.labels) ? options.labels[i] : std::to_string(i),
                           actual[i], predicted[i], correct[i]});
    if (options.with_matrix) report.matrix.push_back(pairs.row(i).to_vector<int64_t>());
  }
  return report;
}

}  // namespace lockstep
