#include "nn/losses/loss.h"

namespace lockstep {
namespace {

const std::vector<std::string>& loss_reductions() {
  static const std::vector<std::string> names = {"sum_over_batch_size", "mean",
                                                 "mean_with_sample_weight", "sum", "none"};
  return names;
}

struct NumberList {
  std::vector<double> values;

  Config to_config() const { return values.empty() ? Config() : detail::encode(values); }
  static NumberList from_config(const Config& config) {
    if (config.is_null()) return {};
    // Keras wraps a tuple once, and an array or a tensor twice.
    if (config.is_object()) return from_config(config[config.has("value") ? "value" : "config"]);
    return {detail::decode<std::vector<double>>(config)};
  }
};

}  // namespace

const Catalog<Loss>& built_in_losses() {
  static const Catalog<Loss> catalog = {
      {{"MeanSquaredError", "mse"}, from_options<MeanSquaredError>},
      {{"MeanAbsoluteError", "mae"}, from_options<MeanAbsoluteError>},
      {{"BinaryCrossentropy", "bce"}, from_options<BinaryCrossentropy>},
      {{"CategoricalCrossentropy"}, from_options<CategoricalCrossentropy>},
      {{"SparseCategoricalCrossentropy"}, from_options<SparseCategoricalCrossentropy>},
      {{"BinaryFocalCrossentropy"}, from_options<BinaryFocalCrossentropy>},
      {{"CategoricalFocalCrossentropy"}, from_options<CategoricalFocalCrossentropy>},
      {{"KLDivergence", "kld", "kullback_leibler_divergence"}, from_options<KLDivergence>},
      {{"MeanAbsolutePercentageError", "mape"}, from_options<MeanAbsolutePercentageError>},
      {{"MeanSquaredLogarithmicError", "msle"}, from_options<MeanSquaredLogarithmicError>},
      {{"Huber", "huber_loss"}, from_options<Huber>},
      {{"LogCosh"}, from_options<LogCosh>},
      {{"Poisson"}, from_options<Poisson>},
      {{"CosineSimilarity"}, from_options<CosineSimilarity>},
      {{"Hinge"}, from_options<Hinge>},
      {{"SquaredHinge"}, from_options<SquaredHinge>},
      {{"CategoricalHinge"}, from_options<CategoricalHinge>},
      {{"Dice"}, from_options<Dice>},
      {{"Tversky"}, from_options<Tversky>},
  };
  return catalog;
}

void reduction_field(Fields& field, std::string& reduction) {
  std::optional<std::string> given = reduction;
  field("reduction", given, Rule::one_of(loss_reductions()));
  reduction = given.value_or("none");
  field.ignore({"name", "dtype"});
}

void number_list_field(Fields& field, const char* key, std::vector<double>& values,
                       const Rule& rule) {
  NumberList list{values};
  field(key, list, rule);
  values = list.values;
}

Tensor float_list(const std::vector<double>& values) {
  return constant(Array(values).astype(DType::Float32));
}

Tensor with_unit_length(const Tensor& x, int axis) {
  return x * rsqrt(maximum(sum(square(x), {axis}, true), kKerasEpsilon * kKerasEpsilon));
}

Tensor mean_within_examples(const Tensor& values, int axis) {
  return values.rank() > 1 ? mean(values, {axis}) : values;
}

Loss elementwise_loss(const std::string& class_name, const LossOptions& options,
                      Tensor (*function)(const Tensor& y, const Tensor& p)) {
  return built_in_loss(
      class_name, options, [=](const Tensor& y_true, const Tensor& y_pred, const LossOptions&) {
        return mean_within_examples(function(aligned_targets(y_true, y_pred), y_pred));
      });
}

void LossOptions::fields(Fields& field) { reduction_field(field, reduction); }

Loss::Loss(PerExample function, std::string reduction, Config description)
    : function_(std::move(function)),
      reduction_(std::move(reduction)),
      description_(description.is_null() ? unsaveable("loss") : std::move(description)) {
  require(function_ != nullptr, "a loss needs a function");
  require(contains(loss_reductions(), reduction_), "the reduction must be one of {}; got \"{}\"",
          join(loss_reductions()), reduction_);
}

Loss Loss::from_config(const Config& config) {
  return config.is_null()
             ? Loss()
             : make_from_catalog(built_in_losses(), "loss", config, /*has_functions=*/true);
}

Tensor Loss::per_example(const Tensor& y_true, const Tensor& y_pred) const {
  require(function_ != nullptr, "the loss is empty");
  const Tensor values =
      function_(y_true, y_pred.dtype() == DType::Float64
                            ? y_pred
                            : cast(y_pred, DType::Float32).with_mask(y_pred.mask()));
  return values.with_mask(combine_masks(values.mask(), y_pred.mask()));
}

Tensor Loss::operator()(const Tensor& y_true, const Tensor& y_pred,
                        const Tensors& sample_weight) const {
  const Tensor given = sample_weight.empty() ? Tensor() : sample_weight.single();
  // A built-in loss does not check the labels of rows that weigh nothing.
  const bool marks_labels = given.defined() && y_true.defined() && !holds_unsaveable(description_);
  Tensor values =
      per_example(marks_labels ? y_true.with_mask(not_equal(given, 0)) : y_true, y_pred);
  const Tensor mask = values.mask();
  // One value for the whole batch, such as Dice's, is that of every row.
  if (values.rank() == 0 && given.defined()) values = broadcast_to(values, given.shape());
  Tensor weights = weight_of_each(values, given);
  Tensor count = full({}, static_cast<double>(values.shape().elements()), values.dtype());
  if (mask.defined()) {
    const Tensor valid = broadcast_to(weights_for(values, mask), values.shape());
    values = where(valid, values, 0);
    weights = where(valid, weights, 0);
    count = sum(cast(valid, values.dtype()));
  }
  values = values * weights;
  if (reduction_ == "none") return values;
  if (reduction_ == "sum") return sum(values);
  if (reduction_ == "mean_with_sample_weight") return divide_no_nan(sum(values), sum(weights));
  return mask.defined() ? divide_no_nan(sum(values), count) : sum(values) / count;
}

}  // namespace lockstep
