#include "backend/pjrt/cudnn_attention.h"

#include "backend/reference/interpreter.h"
#include "graph/autodiff.h"
#include "graph/passes/passes.h"
#include "support/testing.h"

namespace lockstep {
namespace {

using pjrt::CudnnAttention;

/// What cuDNN documents. Its gradient takes the weights from the saved logs of their sums.
TensorList emulate_cudnn(const CudnnAttention& call, const TensorList& given) {
  TensorList in;
  for (const Tensor& operand : given) in.push_back(cast(operand, DType::Float32));
  const int64_t groups = in[1].dim(2);
  const Tensor group_of = floor_divide(arange(in[0].dim(2)), in[0].dim(2) / groups);
  const Tensor key = take(in[1], group_of, 2);
  const Tensor value = take(in[2], group_of, 2);
  Tensor scores = einsum("bthw,bshw->bhts", in[0], key) * call.scale;
  if (call.has_bias) scores = scores + in[call.is_gradient ? 5 : 3];
  if (call.is_causal)
    scores = where(arange(key.dim(1)) <= expand_dims(arange(in[0].dim(1)), 1), scores, -INFINITY);
  const Tensor logs = call.is_gradient ? in[3] : logsumexp(scores, {3});
  const Tensor weights = exp(scores - expand_dims(logs, 3));
  const DType dtype = given[0].dtype();
  if (!call.is_gradient) return {cast(einsum("bhts,bshw->bthw", weights, value), dtype), logs};

  const Tensor along = expand_dims(einsum("bthw,bthw->bht", in[4], in.back()), 3);
  const Tensor slopes = weights * (einsum("bthw,bshw->bhts", in[4], value) - along) * call.scale;
  const auto for_groups = [&](const Tensor& left, const Tensor& right) {
    const Tensor heads = einsum("bhts,bthw->bshw", left, right);
    return cast(sum(reshape(heads, {key.dim(0), key.dim(1), groups, -1, key.dim(3)}), {3}), dtype);
  };
  return {cast(einsum("bhts,bshw->bthw", slopes, key), dtype), for_groups(slopes, in[0]),
          for_groups(weights, in[4])};
}

struct FusionCase {
  std::function<AttentionOptions()> options;
  /// What the calls say of themselves after their scale.
  std::string flags;
};

const Shape kQueryShape{2, 32, 4, 8};
const Shape kKeyShape{2, 32, 2, 8};

/// The result and the three gradients.
Program attention_program(const std::function<AttentionOptions()>& options, DType dtype,
                          const Shape& query = kQueryShape, const Shape& key = kKeyShape) {
  const auto forward = [&](const TensorList& x) {
    return TensorList{attention(x[0], x[1], x[2], options())};
  };
  Program program;
  program.graph = simplify(inline_calls(trace_function(
      {{dtype, query}, {dtype, key}, {dtype, key}, {dtype, query}}, [&](const TensorList& x) {
        const TensorList operands = sublist(x, 0, 3);
        return joined(
            {forward(operands), pull_back(forward, operands, {x[3]}, {true, true, true})});
      })));
  return program;
}

std::vector<Array> as_floats(std::vector<Array> values) {
  for (Array& value : values) value = value.astype(DType::Float32);
  return values;
}

TEST(CudnnAttention, MeansWhatTheOpDoesAlsoForQueriesThatSeeNothing) {
  // The first keys of one row are padding, so its first causal queries see nothing.
  const auto padding = [] { return arange(32) >= reshape(arange(2) * 5, {2, 1, 1, 1}); };
  // Five keys in a row of 41 are seen, so some queries see none of their 32.
  const auto dense = [] { return mod(reshape(arange(4 * 32 * 32), {1, 4, 32, 32}), 41) < 5; };
  const auto earlier = [] { return arange(32) < expand_dims(arange(32), 1); };
  using Options = AttentionOptions;
  const std::vector<FusionCase> cases = {
      {[] { return Options{}; }, ""},
      {[] { return Options{.causal = true}; }, ", causal"},
      {[=] { return Options{.mask = padding()}; }, ", bias"},
      {[=] { return Options{.mask = earlier()}; }, ", bias"},
      {[=] { return Options{.mask = dense(), .average_if_blind = true}; }, ", bias"},
      {[=] { return Options{.mask = padding(), .causal = true}; }, ", causal, bias"},
      {[=] { return Options{.mask = padding(), .causal = true, .average_if_blind = true}; },
       ", causal, bias"}};
  for (const FusionCase& given : cases) {
    for (const DType dtype : {DType::BFloat16, DType::Float16}) {
      const auto options = [&] {
        Options made = given.options();
        made.scale = 0.5;
        return made;
      };
      const Program program = attention_program(options, dtype);
      const Graph fused = pjrt::with_cudnn_attention(program).value_or(program).graph;
      std::vector<std::string> calls;
      const Graph emulated = rewrite_nodes(fused, [&](const Node& node, const TensorList& in) {
        const auto* const call = node.as_private<CudnnAttention>();
        if (call == nullptr) return copy_node(node, in);
        calls.push_back(call->describe());
        return emulate_cudnn(*call, in);
      });
      EXPECT_THAT(calls,
                  ElementsAre("scale 0.5" + given.flags, "scale 0.5" + given.flags + ", gradient"));
      Chooser choose(0);
      std::vector<Array> arguments;
      for (const Shape& shape : {kQueryShape, kKeyShape, kKeyShape, kQueryShape})
        arguments.push_back(choose.normal(shape).astype(dtype));
      // Four units in the last of bfloat16's 8 bits.
      EXPECT_TRUE(are_close(as_floats(reference::evaluate(emulated, arguments)),
                            as_floats(reference::evaluate(program.graph, arguments)), 0x1p-6))
          << given.flags << ' ' << to_string(dtype);
    }
  }
}

TEST(CudnnAttention, LeavesAloneWhatItWouldChangeOrCannotTake) {
  const auto is_fused = [](const Program& program) {
    return pjrt::with_cudnn_attention(program).has_value();
  };
  const auto plain = [] { return AttentionOptions{}; };
  const auto biased = [] { return AttentionOptions{.bias = ones({32, 32})}; };
  const auto dropping = [] {
    return AttentionOptions{.dropout = 0.1, .seed = ones({3}, DType::Int32)};
  };
  EXPECT_TRUE(is_fused(attention_program(plain, DType::BFloat16)));
  EXPECT_FALSE(is_fused(attention_program(plain, DType::Float32)));
  EXPECT_FALSE(is_fused(attention_program(biased, DType::BFloat16)));
  EXPECT_FALSE(is_fused(attention_program(dropping, DType::BFloat16)));
  for (const Shape& shape : {Shape{2, 33, 2, 8}, Shape{2, 32, 2, 12}, Shape{2, 32, 2, 136}})
    EXPECT_FALSE(is_fused(attention_program(plain, DType::BFloat16, shape, shape)));
}

TEST(CudnnAttention, GivesWayToPlainOpsIfItIsRefused) {
  const Program program = attention_program([] { return AttentionOptions{}; }, DType::BFloat16);
  const Warnings warnings;
  EXPECT_TRUE(pjrt::preferring_cudnn(program, false, [&](const Program& version) {
    require(&version == &program, "no engine\nand details");
    return true;
  }));
  EXPECT_THAT(warnings.messages, ElementsAre(::testing::EndsWith("compiled: no engine")));
}

}  // namespace
}  // namespace lockstep
