#include "backend/pjrt/cudnn_attention.h"
#include "backend/pjrt/mlir_writer.h"
#include "core/fail.h"

namespace lockstep::pjrt {
namespace {

/// One of the products inside the call. The heads are axis 1 of the scores, and axis 2 of the rest.
std::string product_config(std::string_view name, int left_sum, int right_sum, int left_heads) {
  return text(R"("{}_dot_dimension_numbers": {{"lhs_contracting_dimensions": ["{}"], )"
              R"("rhs_contracting_dimensions": ["{}"], "lhs_batch_dimensions": ["0", "{}"], )"
              R"("rhs_batch_dimensions": ["0", "2"]}})",
              name, left_sum, right_sum, left_heads);
}

/// XLA's GpuBackendConfig, as JSON.
std::string attention_config(const CudnnAttention& call, const Type& query, const Type& key) {
  const std::vector<std::string> products =
      call.is_gradient
          ? std::vector{product_config("bmm1_grad_gemm1", 2, 1, 1),
                        product_config("bmm1_grad_gemm2", 3, 1, 1),
                        product_config("bmm2_grad_gemm1", 2, 1, 1),
                        product_config("bmm2_grad_gemm2", 3, 3, 2)}
          : std::vector{product_config("bmm1", 3, 3, 2), product_config("bmm2", 3, 1, 1)};
  const std::string scores =
      text(R"({{"element_type": "{}", "dimensions": ["{}", "{}", "{}", "{}"], )"
           R"("layout": {{"minor_to_major": ["3", "2", "1", "0"]}}, )"
           R"("is_dynamic_dimension": [false, false, false, false]}})",
           query.dtype == DType::Float16 ? "F16" : "BF16", query.shape[0], query.shape[2],
           query.shape[1], key.shape[1]);
  return text(R"({{"cudnn_fmha_backend_config": {{"algorithm": {{"math_type": "TENSOR_OP_MATH", )"
              R"("tuning_knobs": {{"17": "1", "24": "0"}}, "is_cudnn_frontend": true, )"
              R"("workspace_size": "0"}}, "fmha_scale": {}, "intermediate_tensor_shape": {}, )"
              R"("is_flash_attention": true, "mask_type": "{}", {}, "seed": 42, )"
              R"("max_seg_per_batch": 1}}}})",
              call.scale, scores, call.is_causal ? "CAUSAL" : "NO_MASK", join(products));
}

std::string mlir_string(const std::string& letters) {
  std::string quoted;
  for (const char letter : letters) quoted += letter == '"' ? "\\22" : std::string{letter};
  return '"' + quoted + '"';
}

/// Row-major; or for four axes with the heads first, laid out as if they came after the length.
std::string mlir_layouts(const MlirValues& values, bool has_heads_first) {
  std::vector<std::string> layouts;
  for (const MlirValue& value : values) {
    Axes order;
    for (int axis = value.type.shape.rank() - 1; axis >= 0; --axis) order.push_back(axis);
    if (has_heads_first && order.size() == 4) std::swap(order[1], order[2]);
    layouts.push_back(text("dense<[{}]> : tensor<{}xindex>", join(order), order.size()));
  }
  return join(layouts);
}

}  // namespace

MlirValues write_cudnn_attention(MlirWriter& out, const Node& node, const MlirValues& inputs,
                                 const Types& types) {
  const CudnnAttention& call = *node.as_private<CudnnAttention>();
  MlirValues results;
  for (Type type : types) {
    if (type.shape.rank() == 4) std::swap(type.shape[1], type.shape[2]);
    results.push_back(out.fresh(type));
  }
  // The compiler sizes the workspace of a real call.
  const bool has_workspace = call.is_stand_in && call.is_gradient;
  if (!has_workspace) results.push_back(out.fresh({DType::UInt8, {0}}));
  out.line(text(
      "{} = stablehlo.custom_call @{}{}Softmax{}({}) {{api_version = 2 : i32, backend_config = "
      "{}, operand_layouts = [{}], result_layouts = [{}]}} : ({}) -> ({})",
      mlir_names(results), call.is_stand_in ? "stand_in_for_" : "__cudnn$fmha",
      call.has_bias ? "ScaleBias" : "", call.is_gradient ? "Backward" : "", mlir_names(inputs),
      mlir_string(attention_config(call, inputs[0].type, inputs[1].type)),
      mlir_layouts(inputs, false), mlir_layouts(results, true), mlir_types(inputs),
      mlir_types(results)));
  if (!has_workspace) results.pop_back();
  for (MlirValue& result : results) {
    if (result.type.shape.rank() == 4) result = out.transpose(result, {0, 2, 1, 3});
  }
  return results;
}

}  // namespace lockstep::pjrt
