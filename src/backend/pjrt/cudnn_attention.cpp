#include "backend/pjrt/cudnn_attention.h"

#include "backend/reference/interpreter.h"
#include "core/environment.h"
#include "core/fail.h"
#include "graph/trace.h"
#include "lockstep/ops.h"
#include "ops/attention.h"

namespace lockstep::pjrt {
namespace {

// cuDNN draws its own dropout, which would not be that of other devices, and rounds a bias to
// halves. The sizes are those that every GPU since the A100 takes.
bool suits_cudnn(const Graph& graph, const Node& node) {
  constexpr int64_t kShortest = 32;
  constexpr int64_t kWidest = 128;
  if (node.op != Op::Attention && node.op != Op::AttentionGrad) return false;
  const auto& spec = node.get<AttentionSpec>();
  const Type& query = graph.type(node.inputs[AttentionInput::kQuery]);
  const Shape& value = graph.shape(node.inputs[AttentionInput::kValue]);
  const auto suits = [](int64_t length) { return length >= kShortest && length % 2 == 0; };
  return is_half(query.dtype) && spec.dropout == 0 && spec.gain == 1 && spec.scale > 0 &&
         !spec.has_bias && suits(query.shape[1]) && suits(value[1]) && query.shape[3] == value[3] &&
         value[3] <= kWidest && value[3] % 8 == 0;
}

/// Undefined unless the value is the same in every step and on every replica.
Array value_if_constant(const Graph& graph, ValueId value) {
  const std::vector<bool> is_needed = ancestors_of(graph, {value});
  Graph part;
  std::map<ValueId, ValueId> renamed;
  for (int index = 0; index < count_of(is_needed); ++index) {
    if (!is_needed[index]) continue;
    const Node& node = graph.nodes()[index];
    const bool is_plain = rules_of(node.op).elementwise ||
                          contains(std::array{Op::Constant, Op::Iota, Op::Reshape, Op::Broadcast,
                                              Op::Transpose, Op::Slice, Op::CumSum},
                                   node.op);
    if (!is_plain) return {};
    std::vector<ValueId> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(renamed.at(input));
    renamed[node.output()] = part.add(node.op, std::move(inputs), node.attributes).output();
  }
  part.results = {renamed.at(value)};
  return reference::evaluate(part, {}).front();
}

/// Whether a bound shows query t the keys up to t, and no others.
bool is_causal_bound(const Graph& graph, ValueId limits_id, ValueId levels_id) {
  const int64_t length = graph.shape(limits_id)[1];
  if (length != graph.shape(levels_id)[1]) return false;
  const Array limit_rows = value_if_constant(graph, limits_id);
  const Array level_rows = value_if_constant(graph, levels_id);
  if (!limit_rows.defined() || !level_rows.defined()) return false;
  for (int64_t row = 0; row < std::max(limit_rows.shape()[0], level_rows.shape()[0]); ++row) {
    const int32_t* limits = limit_rows.data<int32_t>() + row % limit_rows.shape()[0] * length;
    const int32_t* levels = level_rows.data<int32_t>() + row % level_rows.shape()[0] * length;
    for (int64_t t = 0; t < length; ++t) {
      if (levels[t] > limits[t] || (t + 1 < length && levels[t + 1] <= limits[t])) return false;
    }
  }
  return true;
}

/// One attention, with its masks as a bias. cuDNN's gradient is wrong for a query that sees no key,
/// so such a *blind* query sees all of them, and its result is replaced.
class FusedAttention {
 public:
  FusedAttention(const TensorList& in, const AttentionSpec& spec, CudnnAttention call)
      : operands_(sublist(in, 0, 3)), averages_(spec.averages), call_(std::move(call)) {
    call_.scale = spec.scale;
    call_.has_bias = spec.has_mask || spec.bounds > (call_.is_causal ? 1 : 0);
    if (call_.has_bias) {
      const DType dtype = in[0].dtype();
      const Tensor seen = seen_pairs(in, spec);
      const Tensor is_blind = logical_not(any(seen, {3}, true));
      // Low enough to hide a key, and high enough for cuDNN to subtract one from another.
      const Tensor hidden = full({}, dtype == DType::Float16 ? -0x1p15 : -0x1p41, dtype);
      bias_ = {broadcast_to(where(logical_or(seen, is_blind), 0, hidden),
                            seen.shape().with(2, in[0].dim(1)))};
      is_blind_ = transpose(is_blind, {0, 2, 1, 3});
    }
    forward_ = emit_call(joined({operands_, bias_}));
  }

  Tensor result() const {
    if (!call_.has_bias) return forward_[0];
    if (!averages_) return where(is_blind_, 0, forward_[0]);
    const Tensor& value = operands_[AttentionInput::kValue];
    const Tensor means = cast(mean(cast(value, DType::Float32), {1}, true), value.dtype());
    const Tensor by_head = broadcast_to(expand_dims(means, 3), by_group(1));
    return where(is_blind_, reshape(by_head, forward_[0].shape().with(1, 1)), forward_[0]);
  }

  TensorList gradients(const Tensor& cotangent) const {
    const Tensor of_seeing = call_.has_bias ? where(is_blind_, 0, cotangent) : cotangent;
    TensorList parts =
        emit_call(joined({operands_, {forward_[1], of_seeing}, bias_, {forward_[0]}}), true);
    parts.resize(operands_.size());
    if (!call_.has_bias || !averages_) return parts;
    const Tensor of_blind = cast(where(is_blind_, cotangent, 0), DType::Float32);
    Tensor& of_value = parts[AttentionInput::kValue];
    const Tensor total = sum(reshape(of_blind, by_group(cotangent.dim(1))), {1, 3});
    of_value = cast(cast(of_value, DType::Float32) + expand_dims(total, 1) / of_value.dim(1),
                    of_value.dtype());
    return parts;
  }

 private:
  /// (batch, length, groups, heads of a group, width)
  Shape by_group(int64_t length) const {
    const Shape& value = operands_[AttentionInput::kValue].shape();
    return {value[0], length, value[2], operands_[0].dim(2) / value[2], value[3]};
  }

  TensorList emit_call(const TensorList& operands, bool is_gradient = false) const {
    const auto call = std::make_shared<CudnnAttention>(call_);
    call->is_gradient = is_gradient;
    return emit_many(Op::Private, operands, std::shared_ptr<const PrivateOp>(call));
  }

  TensorList operands_;
  bool averages_;
  CudnnAttention call_;
  /// Empty or undefined, if no mask needs a bias.
  TensorList bias_;
  Tensor is_blind_;
  TensorList forward_;
};

/// The query's gradient in float32, and those of the key and the value for each head. To add in a
/// fixed order, cuDNN also stores the gradient of the scores.
int64_t gradient_workspace_bytes(const Types& inputs) {
  const Type& query = inputs[0];
  const bool adds_in_order =
      environment_value("XLA_FLAGS").find("exclude_nondeterministic_ops=false") ==
      std::string::npos;
  const int64_t scores = byte_size(query) / query.shape[3] * inputs[1].shape[1];
  return 4 * byte_size(query) + (adds_in_order ? scores : 0);
}

Graph fuse_for_cudnn(const Graph& graph, bool as_stand_ins) {
  // By the value of their statistics, through which a gradient finds its forward call.
  std::map<ValueId, FusedAttention> fused;
  return rewrite_nodes(graph, [&](const Node& node, const TensorList& in) -> TensorList {
    if (!suits_cudnn(graph, node)) {
      return emit_many(node.op, in, with_bodies(node, [&](const Graph& body) {
                         return fuse_for_cudnn(body, as_stand_ins);
                       }));
    }
    const auto& spec = node.get<AttentionSpec>();
    const AttentionInput place(spec);
    const bool is_forward = node.op == Op::Attention;
    const ValueId statistics = is_forward ? node.outputs[1] : node.inputs[place.statistics];
    if (!fused.contains(statistics)) {
      CudnnAttention call;
      call.is_stand_in = as_stand_ins;
      for (int bound = 0; bound < spec.bounds && !call.is_causal; ++bound) {
        call.is_causal = is_causal_bound(graph, node.inputs[AttentionInput::limits(bound)],
                                         node.inputs[AttentionInput::levels(bound)]);
      }
      fused.try_emplace(statistics, in, spec, call);
    }
    if (!is_forward) return fused.at(statistics).gradients(in[place.cotangent]);
    return {fused.at(statistics).result(), zeros(graph.shape(statistics))};
  });
}

}  // namespace

std::string CudnnAttention::describe() const {
  return text("scale {}{}{}{}{}", scale, is_causal ? ", causal" : "", has_bias ? ", bias" : "",
              is_gradient ? ", gradient" : "", is_stand_in ? ", stand-in" : "");
}

Types CudnnAttention::infer(const Types& inputs) const {
  const Shape& query = inputs[0].shape;
  if (!is_gradient) return {inputs[0], Type{DType::Float32, {query[0], query[2], query[1]}}};
  Types results = {inputs[0], inputs[1], inputs[2]};
  if (is_stand_in) results.push_back({DType::UInt8, {gradient_workspace_bytes(inputs)}});
  return results;
}

std::optional<Program> with_cudnn_attention(const Program& program, bool as_stand_ins) {
  if (environment_value("LOCKSTEP_CUDNN_ATTENTION") == "off" ||
      !has_node(program.graph, suits_cudnn))
    return std::nullopt;
  Program fused = program;
  fused.graph = fuse_for_cudnn(program.graph, as_stand_ins);
  return fused;
}

}  // namespace lockstep::pjrt
