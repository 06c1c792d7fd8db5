#include "lockstep/functions.h"
#include "nn/catalog.h"

namespace lockstep {
namespace {

constexpr const char* kConstraints = "keras.constraints";

Tensor norm_along(const Tensor& weight, const Axes& axes) {
  return sqrt(sum(square(weight), axes, true));
}

Tensor limit_norm(const Tensor& weight, const MinMaxNormOptions& options) {
  const Tensor norm = norm_along(weight, options.axis);
  const Tensor wanted =
      options.rate * clip(norm, options.min_value, options.max_value) + (1 - options.rate) * norm;
  return weight * (wanted / (kKerasEpsilon + norm));
}

}  // namespace

Constraint::Constraint(Function function)
    : Described(std::move(function), unsaveable("constraint")) {}

Constraint Constraint::from_config(const Config& config) {
  static const Catalog<Constraint> catalog = {
      {{"MaxNorm"}, from_options<MaxNorm>},
      {{"MinMaxNorm"}, from_options<MinMaxNorm>},
      {{"UnitNorm"}, from_options<UnitNorm>},
      {{"NonNeg"}, [](const Config& /*options*/) { return NonNeg(); }},
  };
  return config.is_null() ? Constraint() : make_from_catalog(catalog, "constraint", config);
}

void MaxNormOptions::fields(Fields& field) {
  field("max_value", max_value, Rule::not_negative());
  field("axis", axis);
}

MaxNorm::MaxNorm(const Options& options)
    : Constraint(
          [=](const Tensor& weight) {
            return limit_norm(weight, {.max_value = options.max_value, .axis = options.axis});
          },
          describe_object(kConstraints, "MaxNorm", options)) {}

void MinMaxNormOptions::fields(Fields& field) {
  field("min_value", min_value, Rule::not_negative());
  field("max_value", max_value, Rule::not_negative());
  field("rate", rate, Rule::unit_interval());
  field("axis", axis);
}

MinMaxNorm::MinMaxNorm(const Options& options)
    : Constraint([=](const Tensor& weight) { return limit_norm(weight, options); },
                 describe_object(kConstraints, "MinMaxNorm", options)) {}

void UnitNormOptions::fields(Fields& field) { field("axis", axis); }

UnitNorm::UnitNorm(const Options& options)
    : Constraint(
          [=](const Tensor& weight) {
            return weight / (kKerasEpsilon + norm_along(weight, options.axis));
          },
          describe_object(kConstraints, "UnitNorm", options)) {}

NonNeg::NonNeg() : Constraint(relu, keras_object(kConstraints, "NonNeg", Config::object())) {}

}  // namespace lockstep
