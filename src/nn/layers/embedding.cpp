#include "nn/layers/lora.h"
#include "ops/families.h"

namespace lockstep {
namespace {

class EmbeddingLayer : public WithLora<EmbeddingOptions> {
 public:
  using WithLora::WithLora;

  void build(const std::vector<Shape>& /*shapes*/) override {
    const WeightOptions table{options_.embeddings_initializer, options_.embeddings_regularizer,
                              options_.embeddings_constraint};
    attach_to(add_weight("embeddings", {options_.input_dim, options_.output_dim}, table), table);
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    const Tensor& ids = inputs;
    check(logical_and(ids >= 0, ids < options_.input_dim), ids,
          text("the token id {{}} is outside the range 0 to {}", options_.input_dim - 1));
    const Tensor positions = cast(ids, DType::Int32);
    Tensor rows = gather(kernel(), positions);
    if (is_enabled()) rows = rows + through_b(gather(a_, positions));
    rows = cast(rows, compute_dtype());
    return options_.mask_zero ? rows.with_mask(not_equal(ids, 0)) : rows;
  }

  // Ids that come as floats would lose digits in bfloat16.
  bool autocasts() const override { return false; }
};

}  // namespace

void EmbeddingOptions::fields(Fields& field) {
  field("input_dim", input_dim, Rule::positive());
  field("output_dim", output_dim, Rule::positive());
  field("embeddings_initializer", embeddings_initializer);
  field("embeddings_regularizer", embeddings_regularizer);
  field("embeddings_constraint", embeddings_constraint);
  field("mask_zero", mask_zero);
  lora_fields(field, lora_rank, lora_alpha);
}

Embedding::Embedding(const Options& options) : Layer(EmbeddingLayer("Embedding", options)) {}

}  // namespace lockstep
