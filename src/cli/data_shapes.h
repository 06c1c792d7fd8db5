#pragma once

#include "cli/data.h"

namespace lockstep::cli {

/// What a model takes, for data whose files don't say what shape it has.
class ModelShapes {
 public:
  struct Port {
    std::string name;
    /// Without the batch axis.
    Shape shape;
    /// For an output: its loss compares distributions over classes.
    bool wants_one_hot = false;
    /// For an output: the classes that it tells apart, if its loss is one for classes.
    std::optional<std::int64_t> classes{};
    /// For an output: its loss takes logits or margins, not probabilities.
    bool gives_scores = false;
    /// For an output: each of its values answers a question of its own.
    bool is_multi_label = false;
    /// For an input: its name among the model's inputs, which may differ from its layer's.
    std::string key{};
    /// For an input: what a table's cells are read as.
    DType cell_dtype = DType::Float32;
    /// For an input: whether tidying its texts could lose a token that the model knows.
    bool is_verbatim = false;
  };

  explicit ModelShapes(const Model& model);

  /// Reshapes a batch where its values fill the model's shapes, and makes classes one-hot where
  /// the loss needs that. `has_labels` says that the targets are classes, whatever the loss.
  Element conform(const Element& batch, bool has_labels) const;

  /// Nothing unless the model's one output chooses a class, as its loss or the labels tell.
  std::optional<std::int64_t> classes_of_classifier(const DataNames& names) const;
  /// A name for each of those.
  std::vector<std::string> labels_of_classifier(const DataNames& names) const;

  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// Whether so many values can take the shape, in which one size may be unknown.
bool fills(std::int64_t values, const Shape& shape);

}  // namespace lockstep::cli
