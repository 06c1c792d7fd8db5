#include "cli/data_shapes.h"

#include <fmt/format.h>
#include <algorithm>

#include <cmath>

namespace lockstep::cli {
namespace {

Shape row_shape(const Shape& shape) { return shape.empty() ? shape : shape.axes(1, shape.rank()); }

/// Null if the output has no loss.
Config loss_config(const Losses& losses, const std::string& output, size_t index) {
  const std::vector<std::string>& names = losses.names();
  if (!names.empty()) index = std::find(names.begin(), names.end(), output) - names.begin();
  if (names.empty() && losses.size() == 1) index = 0;
  return index < losses.size() ? losses[index].to_config() : Config();
}

/// Whether reshaping would move values to other rows and columns, as from (3, 2) to (2, 3).
bool would_scramble(Shape from, Shape to) {
  std::erase(from, 1);
  std::erase(to, 1);
  return from.rank() > 1 && to.rank() > 1 &&
         !std::equal(from.begin(), from.end(), to.begin(), to.end(),
                     [](std::int64_t a, std::int64_t b) { return a == b || b == kUnknown; });
}

Array one_hot_rows(const Array& labels, const Shape& shape) {
  const std::int64_t classes = shape.back();
  Array rows = Array::zeros(shape);
  auto* row = rows.data<float>();
  for (const double label : labels.to_vector<double>()) {
    if (!(label >= 0 && label < static_cast<double>(classes)) || label != std::floor(label)) {
      throw Error(fmt::format("the label {} is outside the range 0 to {} of the model's {} classes",
                              label, classes - 1, classes));
    }
    row[static_cast<std::int64_t>(label)] = 1;
    row += classes;
  }
  return rows;
}

Array conform_target(const Array& target, const ModelShapes::Port& output, const Shape& input,
                     bool has_labels) {
  Shape shape = Shape{target.shape()[0]} + output.shape;
  // An output's open sizes are taken to be the input's, as in tagging a sequence.
  for (int axis = 1; axis < shape.rank(); ++axis) {
    if (shape[axis] == kUnknown && axis >= input.rank()) return target;
    if (shape[axis] == kUnknown) shape[axis] = input[axis];
  }
  if (target.size() == shape.elements())
    return would_scramble(row_shape(target.shape()), row_shape(shape)) ? target
                                                                       : target.reshape(shape);
  if (shape.rank() < 2 || target.size() * shape.back() != shape.elements()) return target;
  const bool is_sparse = output.classes && !output.wants_one_hot;
  return output.wants_one_hot || (has_labels && !is_sparse) ? one_hot_rows(target, shape)
                                                            : target.reshape(shape.axes(0, -1));
}

bool needs_texts_as_typed(const Layer& reader) {
  if (reader.class_name() == "Hashing") return true;
  const std::vector<std::string> tokens = VocabularyLayer(reader).get_vocabulary(false);
  if (tokens.empty()) return reader.class_name() == "TextVectorization";
  return std::ranges::any_of(tokens,
                             [](const std::string& token) { return tidy_text(token) != token; });
}

ModelShapes::Port input_port(const Model& model, size_t index) {
  const Symbols inputs = model.inputs();
  const Symbol& input = inputs[index];
  ModelShapes::Port port{input.layer().name(), row_shape(input.shape())};
  port.key = inputs.names().empty() ? port.name : inputs.names()[index];
  const std::vector<Layer> readers = model.host_layers(index);
  if (input.dtype() == DType::String) {
    port.cell_dtype = DType::String;
    port.is_verbatim = std::ranges::any_of(readers, needs_texts_as_typed);
  } else if (!is_float(input.dtype()) && (inputs.size() > 1 || !readers.empty())) {
    port.cell_dtype = DType::Int64;
  }
  return port;
}

}  // namespace

bool fills(std::int64_t values, const Shape& shape) {
  std::int64_t known = 1;
  for (const std::int64_t size : shape) known *= size == kUnknown ? 1 : size;
  const auto open = std::count(shape.begin(), shape.end(), kUnknown);
  return open == 0 ? values == known : open == 1 && known > 0 && values % known == 0;
}

ModelShapes::ModelShapes(const Model& model) {
  for (size_t i = 0; i < model.inputs().size(); ++i) inputs.push_back(input_port(model, i));
  const std::vector<std::string> names = model.output_names();
  for (const Symbol& symbol : model.outputs()) {
    const size_t index = outputs.size();
    Port& output = outputs.emplace_back(Port{names.at(index), row_shape(symbol.shape())});
    const Config config = loss_config(model.compile_options().loss, output.name, index);
    const std::string loss = config["class_name"].is_text() ? config["class_name"].text() : "";
    const auto mentions = [&](const char* word) { return loss.find(word) != std::string::npos; };
    output.gives_scores = mentions("Hinge") || config["config"]["from_logits"] == Config(true);
    const std::int64_t width = output.shape.empty() ? 1 : output.shape.back();
    if (width > 0 && (mentions("Crossentropy") || mentions("Hinge") || mentions("KLDivergence"))) {
      output.classes = std::max<std::int64_t>(width, 2);
      output.wants_one_hot = !mentions("Sparse") && width > 1;
      output.is_multi_label = mentions("Binary") && width > 1;
    }
  }
}

std::optional<std::int64_t> ModelShapes::classes_of_classifier(const DataNames& names) const {
  if (outputs.size() != 1) return std::nullopt;
  const Port& output = outputs[0];
  const std::int64_t width = output.shape.empty() ? 1 : output.shape.back();
  if (!names.labels.empty() && width > 0) return std::max<std::int64_t>(width, 2);
  return output.is_multi_label ? std::nullopt : output.classes;
}

std::vector<std::string> ModelShapes::labels_of_classifier(const DataNames& names) const {
  const std::int64_t classes = classes_of_classifier(names).value_or(0);
  // One-hot targets have a column for each class.
  if (names.labels.empty() && std::ssize(names.targets) == classes) return names.targets;
  std::vector<std::string> labels = names.labels;
  // The model may have classes that the data lacked.
  while (std::ssize(labels) < classes)
    labels.push_back((names.labels.empty() ? "" : "class ") + std::to_string(labels.size()));
  labels.resize(classes);
  return labels;
}

Element ModelShapes::conform(const Element& batch, bool has_labels) const {
  const std::int64_t rows = batch.x[0].shape()[0];
  Element conformed = batch;
  size_t index = 0;
  conformed.x = batch.x.map([&](const Array& x) {
    const size_t i = index++;
    const bool fits = i < inputs.size() && fills(x.size() / rows, inputs[i].shape) &&
                      !would_scramble(row_shape(x.shape()), inputs[i].shape);
    return fits ? x.reshape(Shape{rows} + inputs[i].shape) : x;
  });
  // The columns of a table may each be the target of one output.
  if (batch.y.size() == 1 && outputs.size() > 1 &&
      batch.y.shape() == Shape{rows, std::ssize(outputs)}) {
    const std::vector<float> values = batch.y[0].to_vector();
    std::vector<std::vector<float>> columns(outputs.size());
    for (size_t i = 0; i < values.size(); ++i) columns[i % columns.size()].push_back(values[i]);
    conformed.y = {};
    for (const std::vector<float>& column : columns) conformed.y.add(Array(column));
  }
  index = 0;
  if (conformed.y.size() == outputs.size()) {
    conformed.y = conformed.y.map([&](const Array& y) {
      return conform_target(y, outputs[index++], conformed.x[0].shape(), has_labels);
    });
  }
  conformed.sample_weight = batch.sample_weight.map(
      [&](const Array& weight) { return weight.size() == rows ? weight.reshape({rows}) : weight; });
  return conformed;
}

}  // namespace lockstep::cli
