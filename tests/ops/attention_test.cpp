#include <cmath>

#include "backend/reference/interpreter.h"
#include "graph/passes/passes.h"
#include "ops/random.h"
#include "support/op_cases.h"

namespace lockstep {
namespace {

using Operands = const TensorList&;

/// The outputs and gradients of a case, as one simplified graph.
Graph attention_graph(const OpCase& op, DType dtype) {
  Types types;
  for (const Shape& shape : op.shapes) types.push_back({dtype, shape});
  return simplify(
      inline_calls(trace_function(types, [&](Operands x) { return op.with_gradients(x); })));
}

std::vector<Array> attention_values(const OpCase& op, DType dtype) {
  std::vector<Array> values = reference::evaluate(attention_graph(op, dtype), op.arguments(dtype));
  for (Array& value : values) value = value.astype(DType::Float32);
  return values;
}

bool uses_op(const Graph& graph, Op op) {
  return has_node(graph, [&](const Graph& /*graph*/, const Node& node) { return node.op == op; });
}

/// By the definition, with each group repeated for its heads. No op replaces it in float64.
Tensor plain_attention(Operands x, const Tensor& seen, bool averages) {
  const int64_t sharing = x[0].dim(2) / x[1].dim(2);
  const Tensor groups = floor_divide(arange(x[0].dim(2)), sharing);
  const Tensor scores =
      einsum("bthw,bshw->bhts", x[0], take(x[1], groups, 2)) / std::sqrt(x[0].dim(3));
  const Tensor weights = softmax(where(seen, scores, -1e30));
  return einsum("bhts,bshw->bthw", averages ? weights : where(seen, weights, 0),
                take(x[2], groups, 2));
}

struct MaskCase {
  std::string name;
  bool is_linear;
  std::function<Tensor()> make;
};

/// For 2 examples of 5 queries and 7 keys.
std::vector<MaskCase> mask_cases() {
  const auto t = [] { return expand_dims(arange(5), 1); };
  const auto s = [] { return arange(7); };
  const auto of_keys = [](int limit) { return constant(random_ids({2, 1, 1, 7}, limit, 1)); };
  const auto of_queries = [](int limit) { return constant(random_ids({2, 1, 5, 1}, limit, 2)); };
  const auto counted = [](int axis) { return cumsum(ones({1, 5, 7}, DType::Int32), axis); };
  const auto as_ints = [](const Tensor& x) { return cast(x, DType::Int32); };
  return {
      {"causal", true, [=] { return t() >= s(); }},
      {"strictly earlier", true, [=] { return s() < t(); }},
      {"later", true, [=] { return t() <= s(); }},
      {"by distance", true, [=] { return t() - s() >= 0; }},
      {"window", true, [=] { return abs(t() - s()) < 2; }},
      {"by running counts", true, [=] { return counted(1) >= counted(2); }},
      {"padding", true, [=] { return logical_and(of_keys(2), of_queries(2)); }},
      {"documents", true, [=] { return equal(of_keys(3), of_queries(3)); }},
      {"prefix", true, [=] { return logical_or(t() >= s(), of_keys(2) > 0); }},
      {"floats", true, [=] { return sqrt(of_queries(5) - 1) - 1 > 0.5 * of_keys(5) - 1; }},
      {"least of two", true, [=] { return minimum(of_keys(3) - 1, as_ints(t() >= s())); }},
      {"least above 0", true, [=] { return minimum(of_keys(3) - 1, as_ints(t() >= s())) > 0; }},
      {"outside a window", false, [=] { return abs(t() - s()) > 1; }},
      {"any", false,
       [=] {
         return logical_and(constant(random_ids({4, 5, 7}, 2, 3)), t() >= s());
       }},
  };
}

TEST(Attention, FollowsItsDefinitionUnderAnyMask) {
  const std::vector<Shape> shapes = {{2, 5, 4, 3}, {2, 7, 2, 3}, {2, 7, 2, 2}};
  for (const MaskCase& mask : mask_cases()) {
    for (const bool averages : {false, true}) {
      const OpCase fused{mask.name, shapes, [&](Operands x) -> TensorList {
                           return {attention(x[0], x[1], x[2],
                                             {.mask = mask.make(), .average_if_blind = averages})};
                         }};
      const OpCase plain{mask.name, shapes, [&](Operands x) -> TensorList {
                           return {plain_attention(x, cast(mask.make(), DType::Bool), averages)};
                         }};
      EXPECT_TRUE(are_close(attention_values(fused, DType::Float64),
                            attention_values(plain, DType::Float64), 1e-6, 1))
          << mask.name;
      const auto stores_pairs = [](const Graph& /*graph*/, const Node& node) {
        return node.op == Op::Attention && node.get<AttentionSpec>().has_mask;
      };
      EXPECT_NE(has_node(attention_graph(fused, DType::Float32), stores_pairs), mask.is_linear)
          << mask.name;
    }
  }
}

TEST(Attention, DropsItsShareOfTheWeightsAndKeepsTheirMean) {
  const Tensor flat = zeros({2, 50, 2, 1});
  const Tensor each_key = broadcast_to(expand_dims(one_hot(arange(50), 50), 1), {2, 50, 2, 50});
  const auto weights = [&](int seed) {
    return attention(flat, flat, each_key, {.dropout = 0.3, .seed = RandomStream(seed).bits({3})});
  };
  const Tensor first = weights(1);
  EXPECT_NEAR(mean(cast(equal(first, 0), DType::Float32)).value().item(), 0.3, 0.02);
  EXPECT_NEAR(max(first).value().item(), 1 / (50 * 0.7), 1e-6);
  EXPECT_FALSE(are_identical({first.value()}, {weights(2).value()}));
  EXPECT_FALSE(are_identical({slice(first, 0, 0, 1).value()}, {slice(first, 0, 1, 2).value()}));
}

struct Spelling {
  std::string name;
  bool is_found;
  /// From scores of (2, 3, 5, 5) to weights.
  std::function<Tensor(const Tensor& scores, const Tensor& bias)> weigh;
};

std::vector<Spelling> spellings() {
  using T = const Tensor&;
  const auto seen = [] { return expand_dims(arange(5), 1) > arange(5); };
  const auto dropped = [](T weights) {
    const auto word = [](int value) { return full({}, value, DType::Int32); };
    const Tensor draw =
        uniform_from_words(random_words(weights.shape(), word(1), word(2), word(3)));
    return where(draw >= 0.25, weights * (1 / 0.75), 0);
  };
  return {
      {"scaled", true, [](T s, T) { return softmax(s / 3); }},
      {"biased", true, [](T s, T bias) { return softmax(s * 0.5 - bias); }},
      {"masked", true, [=](T s, T bias) { return softmax(where(seen(), s + bias, -1e9)); }},
      {"masked twice", true,
       [=](T s, T) {
         const Tensor mask = seen();
         return dropped(where(mask, softmax(where(mask, s, -1e9)), 0));
       }},
      {"scaled after its bias", false, [](T s, T bias) { return softmax((s + bias) * 2); }},
      {"mildly masked", false, [=](T s, T) { return softmax(where(seen(), s, -3)); }},
      {"masked afterwards", false, [=](T s, T) { return where(seen(), softmax(s), 0); }},
      {"over the queries", false, [](T s, T) { return softmax(s, 2); }},
      {"over the heads", false, [](T s, T) { return softmax(s, 1); }},
      {"capped", false, [](T s, T) { return softmax(tanh(s)); }},
  };
}

TEST(Attention, IsFoundWhereItIsWrittenOut) {
  const std::vector<Shape> shapes = {{2, 5, 3, 4}, {2, 5, 3, 4}, {2, 5, 3, 2}, {3, 1, 5}};
  for (const Spelling& spelling : spellings()) {
    const auto by_einsum = [&](Operands x) -> TensorList {
      const Tensor scores = einsum("aecd,abcd->acbe", sin(x[1]), sin(x[0]));
      return {einsum("acbe,aecd->abcd", spelling.weigh(scores, sin(x[3])), sin(x[2]))};
    };
    const auto by_matmul = [&](Operands x) -> TensorList {
      const Tensor scores =
          matmul(transpose(sin(x[0]), {0, 2, 1, 3}), transpose(sin(x[1]), {0, 2, 3, 1}));
      return {matmul(spelling.weigh(scores, sin(x[3])), transpose(sin(x[2]), {0, 2, 1, 3}))};
    };
    const auto in_remat = [&](Operands x) { return remat(by_einsum, x); };
    for (const TracedFunction& function :
         std::vector<TracedFunction>{by_einsum, by_matmul, in_remat}) {
      const OpCase op{spelling.name, shapes, function};
      EXPECT_NE(uses_op(attention_graph(op, DType::Float32), Op::Softmax), spelling.is_found)
          << op.name;
      EXPECT_TRUE(are_close(attention_values(op, DType::Float32),
                            attention_values(op, DType::Float64), 1e-5, 1))
          << op.name;
    }
  }
}

TEST(Attention, ThatIsWrittenOutKeepsTheGradientsOfItsParts) {
  const OpCase op{"parts", {{2, 3, 5}}, [](Operands x) {
                    const Tensor rows = transpose(sin(x[0]), {0, 2, 1});
                    const Tensor weights = softmax(matmul(rows, transpose(rows, {0, 2, 1})));
                    const Tensor y = square(matmul(weights, cos(rows)));
                    return joined({gradients(y, {weights}), gradients(y, {rows})});
                  }};
  EXPECT_TRUE(are_close(attention_values(op, DType::Float32), attention_values(op, DType::Float64),
                        1e-5, 1));
}

TEST(Attention, NamesWhatDoesNotFit) {
  const Tensor x = zeros({2, 5, 4, 3});
  const Tensor three_heads = zeros({2, 5, 3, 3});
  const auto failure = [&](const Tensor& key, const AttentionOptions& options) {
    return error_of([&] { attention(x, key, key, options); });
  };
  EXPECT_THAT(failure(zeros({2, 5, 3}), {}), HasSubstr("a key of (2, 5, 3)"));
  EXPECT_THAT(failure(zeros({2, 5, 4, 2}), {}), HasSubstr("need one width"));
  EXPECT_THAT(failure(three_heads, {}), HasSubstr("4 query heads must be a multiple of the 3"));
  EXPECT_THAT(failure(x, {.mask = ones({2, 5, 5})}), HasSubstr("mask of shape (2, 5, 5)"));
  EXPECT_THAT(failure(x, {.dropout = 0.5}), HasSubstr("dropout needs a seed"));
  EXPECT_THAT(failure(x, {.dropout = 1}), HasSubstr("below 1, got 1"));
}

}  // namespace
}  // namespace lockstep
