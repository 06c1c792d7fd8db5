#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/model.h"

// For a classifier: a model whose one output scores each class, or the second of two.
namespace lockstep {

/// For `FitOptions::class_weight`: rows / (classes * rows of the class), for the classes that the
/// targets hold. Each class then weighs the same, and the mean weight is 1.
std::map<int, double> balanced_class_weight(const Model& model, const Data& data);

struct ClassReportOptions {
  RunOptions run{};
  /// The names of the classes. By default, their numbers.
  std::vector<std::string> labels{};
  /// An output of one value stands for the second class above this.
  double threshold = 0.5;
  /// For up to 1,000 classes.
  bool with_matrix = false;
};

/// An evaluation, class by class. Sample weights do not count, and neither does masked padding.
struct ClassReport {
  struct Class {
    std::string label;
    std::int64_t actual = 0;
    std::int64_t predicted = 0;
    std::int64_t correct = 0;

    /// Each is NaN where it has nothing to count.
    double precision() const;
    double recall() const;
  };

  /// What `evaluate` gives.
  Logs logs;
  std::vector<Class> classes;
  /// A row for each actual class, and in it a count for each predicted one.
  std::vector<std::vector<std::int64_t>> matrix;

  /// The precision and recall of each class.
  std::string table() const;
  /// The confusion matrix.
  std::string to_svg() const;
};

/// One pass over the data, with the usual `test_step`.
ClassReport evaluate_classes(const Model& model, const Data& data,
                             const ClassReportOptions& options = {});

}  // namespace lockstep
