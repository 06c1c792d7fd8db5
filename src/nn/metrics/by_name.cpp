#include "nn/metrics/metric.h"

// The metrics that a name or a file stands for.
namespace lockstep {
namespace {

bool is_one_of(const std::string& name, std::initializer_list<const char*> names) {
  return std::any_of(names.begin(), names.end(),
                     [&](const char* known) { return same_name(name, known); });
}

/// A metric that Keras makes of a loss, under another name or with the other sign.
CatalogEntry<Metric> from_loss(const std::vector<std::string>& names, const char* loss_class,
                               double sign) {
  return {names, [=](Config options) {
            const Loss loss = find_entry(built_in_losses(), loss_class)->make(options);
            if (options.is_null()) options = Config::object({{"name", names.back()}});
            return Metric(
                options["name"].is_text() ? options["name"].text() : names.back(),
                [=](const Tensor& y_true, const Tensor& y_pred) {
                  return sign * loss.per_example(y_true, y_pred);
                },
                keras_object("keras.metrics", names.front(), options));
          }};
}

const Catalog<Metric>& built_in_metrics() {
  static const Catalog<Metric> catalog = {
      {{"Accuracy"}, from_options<Accuracy>},
      {{"BinaryAccuracy"}, from_options<BinaryAccuracy>},
      {{"CategoricalAccuracy"}, from_options<CategoricalAccuracy>},
      {{"SparseCategoricalAccuracy"}, from_options<SparseCategoricalAccuracy>},
      {{"TopKCategoricalAccuracy"}, from_options<TopKCategoricalAccuracy>},
      {{"SparseTopKCategoricalAccuracy"}, from_options<SparseTopKCategoricalAccuracy>},
      {{"TruePositives"}, from_options<TruePositives>},
      {{"TrueNegatives"}, from_options<TrueNegatives>},
      {{"FalsePositives"}, from_options<FalsePositives>},
      {{"FalseNegatives"}, from_options<FalseNegatives>},
      {{"Precision"}, from_options<Precision>},
      {{"Recall"}, from_options<Recall>},
      {{"AUC"}, from_options<AUC>},
      {{"F1Score"}, from_options<F1Score>},
      {{"FBetaScore"}, from_options<FBetaScore>},
      {{"IoU"}, from_options<IoU>},
      {{"MeanIoU"}, from_options<MeanIoU>},
      {{"OneHotIoU"}, from_options<OneHotIoU>},
      {{"OneHotMeanIoU"}, from_options<OneHotMeanIoU>},
      {{"BinaryIoU"}, from_options<BinaryIoU>},
      {{"RootMeanSquaredError"}, from_options<RootMeanSquaredError>},
      {{"R2Score"}, from_options<R2Score>},
      from_loss({"CosineSimilarity", "cosine_similarity"}, "CosineSimilarity", -1),
      from_loss({"LogCoshError", "logcosh"}, "LogCosh", 1),
  };
  return catalog;
}

bool is_loss_object(const Config& description) { return description["config"].has("reduction"); }

/// The loss whose mean a description stands for, if it does.
const CatalogEntry<Loss>* described_loss(const Config& description) {
  if (is_own_code(description) || is_users_function(built_in_losses(), description)) return nullptr;
  const std::string name = described_name(description);
  const bool is_loss = description["module"] == Config("keras.losses") ||
                       is_function(description) || is_loss_object(description) ||
                       find_entry(built_in_metrics(), name) == nullptr;
  return is_loss ? find_entry(built_in_losses(), name) : nullptr;
}

Config with_name(Config description, const std::string& name) {
  if (holds_unsaveable(description) || !description["config"].is_object()) return description;
  Config options = description["config"];
  options.set("name", name);
  description.set("config", options);
  return description;
}

Metric mean_of_loss(const std::string& name, const Loss& loss, const Config& description) {
  require(static_cast<bool>(loss), "a metric needs a function, but the loss is empty");
  return {
      name,
      [=](const Tensor& y_true, const Tensor& y_pred) { return loss.per_example(y_true, y_pred); },
      description};
}

/// In a form that Keras loads, whichever spelling or format it came in.
Config describe_mean_of_loss(const Loss& loss, const Config& given, const std::string& name) {
  const std::string class_name = described_name(loss.to_config());
  const bool has_metric_class =
      !is_one_of(class_name, {"BinaryFocalCrossentropy", "CategoricalFocalCrossentropy",
                              "CosineSimilarity", "Dice", "Huber", "LogCosh", "Tversky"});
  if (!has_metric_class || is_loss_object(given)) return with_name(loss.to_config(), name);
  const std::array short_names = {"mae", "mape", "mse", "msle"};
  if (given.is_text() && (contains(short_names, name) || name == snake_case(class_name)))
    return given;
  Config options = Config::object({{"name", name}});
  const Config& own = given["config"];
  for (size_t i = 0; own.is_object() && i < own.keys().size(); ++i) {
    if (!own.at(i).is_null()) options.set(own.keys()[i], own.at(i));
  }
  return keras_object("keras.metrics", class_name, options);
}

Metric load_mean_of_loss(const CatalogEntry<Loss>& entry, const Config& description) {
  const Config options = described_options(description);
  std::string name = described_name(description);
  const Loss loss = with_context("metric " + name, [&] { return entry.make(options); });
  if (!description.is_text())
    name = options["name"].is_text() ? options["name"].text() : snake_case(name);
  return mean_of_loss(name, loss, describe_mean_of_loss(loss, description, name));
}

std::string default_name(const Loss& loss) {
  const Config& description = loss.to_config();
  return !loss || holds_unsaveable(description) ? "metric"
                                                : snake_case(described_name(description));
}

}  // namespace

bool is_only_a_metric_class(const std::string& name) {
  const auto* const entry = find_entry(built_in_metrics(), name);
  return entry != nullptr && entry->names.size() == 1 && !entry->names[0].ends_with("Accuracy");
}

bool picks_accuracy_by_shape(const Config& description) {
  return description.is_text() && is_one_of(description.text(), {"accuracy", "acc"});
}

Metric::Metric(const Loss& loss)
    : Metric(mean_of_loss(default_name(loss), loss,
                          with_name(loss.to_config(), default_name(loss)))) {}

Metric Metric::from_config(const Config& config) {
  if (picks_accuracy_by_shape(config)) return {config.text(), accuracy_by_shape, config};
  if (const auto* const loss = described_loss(config)) return load_mean_of_loss(*loss, config);
  const std::string name = described_name(config);
  // Of the functions that Keras has, only the accuracies are not losses.
  Metric metric = make_from_catalog(built_in_metrics(), "metric", config,
                                    /*has_functions=*/name.ends_with("_accuracy"));
  if (!config.is_text()) return metric;
  return metric.renamed(config.text(), with_name(metric.to_config(), config.text()));
}

std::optional<bool> Metric::higher_is_better() const {
  const Config& description = to_config();
  if (picks_accuracy_by_shape(description)) return true;
  if (described_loss(description) != nullptr) return false;
  const auto* const entry = find_entry(built_in_metrics(), described_name(description));
  if (entry == nullptr || is_own_code(description)) return {};
  return !is_one_of(entry->names.front(),
                    {"FalsePositives", "FalseNegatives", "RootMeanSquaredError", "LogCoshError"});
}

}  // namespace lockstep
