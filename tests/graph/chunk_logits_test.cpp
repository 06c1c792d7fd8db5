#include "backend/reference/interpreter.h"
#include "graph/passes/passes.h"
#include "support/cpu_checks.h"
#include "support/op_cases.h"

namespace lockstep {
namespace {

constexpr int kClasses = 11;
using LossOfLogits = std::function<TensorList(const Tensor& logits, const Tensor& labels)>;

/// The number of values in the largest one that a node outside all loops makes.
int64_t largest_value_of(const Graph& graph) {
  int64_t largest = 0;
  for (ValueId value = 0; value < graph.value_count(); ++value)
    largest = std::max(largest, graph.elements(value));
  return largest;
}

/// Whether chunks leave no value as large as the logits. The results must stay.
bool chunks_logits(int64_t batch, int64_t length, const LossOfLogits& loss) {
  const OpCase op{"", {{batch, length, 3}, {kClasses, 3}, {kClasses}}, [&](const TensorList& x) {
                    return loss(matmul(tanh(x[0]), transpose(x[1])) + x[2],
                                constant(random_ids({batch, length}, kClasses, 1)));
                  }};
  Types types;
  for (const Shape& shape : op.shapes) types.push_back({DType::Float64, shape});
  const Graph whole = simplify(decompose_all(
      trace_function(types, [&](const TensorList& x) { return op.with_gradients(x); })));
  const Graph chunked = chunk_large_logits(whole, {.least_classes = 8, .elements = 1, .rows = 4});
  verify(chunked);
  const std::vector<Array> arguments = op.arguments(DType::Float64);
  EXPECT_TRUE(are_close(reference::evaluate(chunked, arguments),
                        reference::evaluate(whole, arguments), 1e-12, 1));
  return largest_value_of(chunked) < batch * length * kClasses;
}

Tensor surprise_of(const Tensor& logits, const Tensor& labels) {
  return -sum(where(one_hot(labels, kClasses, DType::Bool), log_softmax(logits), 0), {-1});
}

TEST(ChunkedLogits, KeepTheLossItsMetricsAndItsGradients) {
  using T = const Tensor&;
  const std::vector<LossOfLogits> losses = {
      [](T logits, T labels) -> TensorList { return {mean(surprise_of(logits, labels))}; },
      [](T logits, T labels) -> TensorList {
        const Tensor counted = cast(labels > 2, logits.dtype());
        return {sum(surprise_of(logits, labels) * counted) / sum(counted),
                equal(argmax(logits), labels)};
      },
      [](T logits, T labels) -> TensorList {
        const Tensor targets = one_hot(labels, kClasses, logits.dtype()) * 0.9 + 0.01;
        return {-sum(targets * log_softmax(3 * tanh(logits)), {-1})};
      }};
  for (const auto& [batch, length] : {std::pair(2, 8), {1, 17}, {13, 1}, {3, 5}}) {
    for (int i = 0; i < count_of(losses); ++i)
      EXPECT_TRUE(chunks_logits(batch, length, losses[i])) << batch << " " << length << " " << i;
  }
}

TEST(ChunkedLogits, StayWholeWhereRowsMixOrAllAreNeeded) {
  using T = const Tensor&;
  EXPECT_FALSE(chunks_logits(2, 8, [](T logits, T) -> TensorList { return {softmax(logits)}; }));
  EXPECT_FALSE(chunks_logits(2, 8, [](T logits, T labels) -> TensorList {
    return {surprise_of(logits - mean(logits, {0, 1}, true), labels)};
  }));
  EXPECT_FALSE(chunks_logits(2, 8, [](T logits, T labels) -> TensorList {
    return {square(mean(surprise_of(logits, labels)))};
  }));
}

TEST(ChunkedLogits, TrainALargeVocabularyInAFractionOfTheMemory) {
  const auto language_model = [](const Strategy& strategy) {
    set_random_seed(1);
    Model model = Sequential({Input({1024, 2}), Dense({.units = 4096, .activation = "softmax"})});
    model.compile({.optimizer = SGD(),
                   .loss = "sparse_categorical_crossentropy",
                   .metrics = {"accuracy"},
                   .strategy = strategy});
    return model;
  };
  constexpr double kMibOfLogits = 8 * 1024 * 4096 * 4 >> 20;
  EXPECT_LT(planned_mib(language_model(Strategy::on("cpu")), 8), kMibOfLogits / 4);

  const auto trained = [&](const Strategy& strategy) {
    Model model = language_model(strategy);
    model.fit(random_normal({1, 1024, 2}, 1), random_ids({1, 1024}, 4096, 2), {.verbose = 0});
    return model.get_weights();
  };
  const std::vector<Array> alone = trained(Strategy::on("cpu", {.threads = 1}));
  EXPECT_TRUE(are_close(alone, trained(Strategy::on(kXlaDevice))));
  EXPECT_TRUE(are_identical(alone, trained(Strategy::on("cpu", {.threads = 3}))));
}

}  // namespace
}  // namespace lockstep
