#pragma once

#include "backend/device.h"
#include "core/fail.h"
#include "graph/op_rules.h"

namespace lockstep::pjrt {

/// A call of cuDNN's fused attention, on halves of (batch, length, heads, width).
///
/// Forward: (query, key, value, bias?) give the result, and the log of each softmax's sum as
/// float32 of (batch, heads, queries). Gradient: (query, key, value, those logs, the cotangent,
/// bias?, the result) give the cotangents of the first three.
struct CudnnAttention : PrivateOp {
  double scale = 1;
  bool is_causal = false;
  bool has_bias = false;
  bool is_gradient = false;
  /// Takes the call's memory and does nothing, for compiling without a GPU.
  bool is_stand_in = false;

  std::string_view name() const override { return "cudnn_attention"; }
  std::string describe() const override;
  Types infer(const Types& inputs) const override;
  AxisRule axes(const Signature& /*signature*/) const override { return {}; }
};

/// The program with such calls for each attention that cuDNN takes. Nothing, if there is none.
std::optional<Program> with_cudnn_attention(const Program& program, bool as_stand_ins = false);

/// Compiles that version of the program. If there is none, or the GPU or its cuDNN refuses it,
/// compiles the program itself.
template <class Compile>
auto preferring_cudnn(const Program& program, bool as_stand_ins, const Compile& compile) {
  const std::optional<Program> fused = with_cudnn_attention(program, as_stand_ins);
  std::string refusal;
  try {
    if (fused) return compile(*fused);
  } catch (const Error& error) {
    refusal = error.what();
  }
  auto plain = compile(program);
  if (fused) {
    warn("attention takes memory for each pair of tokens, since cuDNN's could not be compiled: " +
         refusal.substr(0, refusal.find('\n')));
  }
  return plain;
}

}  // namespace lockstep::pjrt
