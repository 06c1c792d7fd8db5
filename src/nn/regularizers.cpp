#include "lockstep/functions.h"
#include "nn/catalog.h"
#include "nn/losses/loss.h"

namespace lockstep {
namespace {

Tensor penalty(const Tensor& x, const L1L2Options& options) {
  const Tensor values = cast(x, DType::Float32);
  Tensor total = zeros({});
  if (options.l1 != 0) total = total + options.l1 * sum(abs(values));
  if (options.l2 != 0) total = total + options.l2 * sum(square(values));
  return total;
}

Tensor overlap_penalty(const Tensor& x, const OrthogonalRegularizerOptions& options) {
  require(x.rank() == 2, "OrthogonalRegularizer needs a matrix, got shape {}", x.shape());
  const Tensor rows =
      with_unit_length(cast(options.mode == "rows" ? x : transpose(x), DType::Float32), 1);
  const int64_t count = rows.dim(0);
  const Tensor cosines =
      where(one_hot(arange(count), count, DType::Bool), 0, matmul(rows, transpose(rows)));
  return options.factor * sum(abs(cosines)) / std::max<int64_t>(count * (count - 1), 1);
}

/// L1 or L2, whose one factor is 0.01 unless given.
CatalogEntry<Regularizer> one_factor(const char* class_name, const char* factor) {
  return {
      {class_name}, [=](const Config& options) {
        return from_options<L1L2>(options.is_null() ? Config::object({{factor, 0.01}}) : options);
      }};
}

}  // namespace

Regularizer::Regularizer(Function function)
    : Described(std::move(function), unsaveable("regularizer")) {}

Regularizer Regularizer::from_config(const Config& config) {
  static const Catalog<Regularizer> catalog = {
      one_factor("L1", "l1"),
      one_factor("L2", "l2"),
      {{"L1L2"}, from_options<L1L2>},
      {{"OrthogonalRegularizer"}, from_options<OrthogonalRegularizer>},
  };
  return config.is_null() ? Regularizer() : make_from_catalog(catalog, "regularizer", config);
}

void L1L2Options::fields(Fields& field) {
  field("l1", l1, Rule::not_negative());
  field("l2", l2, Rule::not_negative());
}

L1L2::L1L2(const Options& options)
    : Regularizer([=](const Tensor& x) { return penalty(x, options); },
                  describe_object("keras.regularizers", "L1L2", options)) {}

void OrthogonalRegularizerOptions::fields(Fields& field) {
  field("factor", factor, Rule::not_negative());
  field("mode", mode, Rule::one_of({"rows", "columns"}));
}

OrthogonalRegularizer::OrthogonalRegularizer(const Options& options)
    : Regularizer([=](const Tensor& x) { return overlap_penalty(x, options); },
                  describe_object("keras.regularizers", "OrthogonalRegularizer", options)) {}

}  // namespace lockstep
