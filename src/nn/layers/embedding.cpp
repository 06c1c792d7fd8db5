#include "nn/layers/built_in.h"
#include "ops/families.h"

namespace lockstep {
namespace {

class EmbeddingLayer : public Configured<EmbeddingOptions> {
 public:
  using Configured::Configured;

  void build(const std::vector<Shape>& /*shapes*/) override {
    table_ = add_weight("embeddings", {options_.input_dim, options_.output_dim},
                        {options_.embeddings_initializer, options_.embeddings_regularizer,
                         options_.embeddings_constraint});
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    const Tensor& ids = inputs;
    check(logical_and(ids >= 0, ids < options_.input_dim), ids,
          text("the token id {{}} is outside the range 0 to {}", options_.input_dim - 1));
    const Tensor rows = cast(gather(table_, cast(ids, DType::Int32)), compute_dtype());
    return options_.mask_zero ? rows.with_mask(not_equal(ids, 0)) : rows;
  }

  // Ids that come as floats would lose digits in bfloat16.
  bool autocasts() const override { return false; }

 private:
  Variable table_;
};

}  // namespace

void EmbeddingOptions::fields(Fields& field) {
  field("input_dim", input_dim, Rule::positive());
  field("output_dim", output_dim, Rule::positive());
  field("embeddings_initializer", embeddings_initializer);
  field("embeddings_regularizer", embeddings_regularizer);
  field("embeddings_constraint", embeddings_constraint);
  field("mask_zero", mask_zero);
}

Embedding::Embedding(const Options& options) : Layer(EmbeddingLayer("Embedding", options)) {}

}  // namespace lockstep
