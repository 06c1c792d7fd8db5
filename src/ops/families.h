#pragma once

#include "core/fail.h"
#include "graph/trace.h"
#include "lockstep/ops.h"

// What the files of ops share. Each keeps the builders and the rules of one family.
namespace lockstep {

std::vector<OpRules> source_rules();
std::vector<OpRules> unary_rules();
std::vector<OpRules> binary_rules();
std::vector<OpRules> movement_rules();
std::vector<OpRules> gather_rules();
std::vector<OpRules> block_rules();
std::vector<OpRules> sort_rules();
std::vector<OpRules> reduction_rules();
std::vector<OpRules> matmul_rules();
std::vector<OpRules> convolution_rules();
std::vector<OpRules> pooling_rules();
std::vector<OpRules> loop_rules();
std::vector<OpRules> call_rules();
std::vector<OpRules> normalization_rules();
std::vector<OpRules> random_rules();
std::vector<OpRules> lstm_rules();
std::vector<OpRules> lstm_layer_rules();
std::vector<OpRules> attention_rules();
std::vector<OpRules> collective_rules();

// Axis rules that many ops have.
/// For an op with no operands, and for one with bodies, whose nodes have rules of their own.
AxisRule no_axes(const Signature& signature);
/// Every operand and output has the same axes.
AxisRule all_axes(const Signature& signature);
AxisRule all_axes_but(const Signature& signature, const Axes& excepted);
/// All have the batch first, but for the operands that are `weights`.
SharedAxis batch_axis(const Signature& signature, const std::vector<int>& weights = {});
inline constexpr int kNoAxis = SharedAxis::kNone;

void expect_operands(const Types& inputs, int count);
/// Throws unless all operands have one type, and returns it.
const Type& expect_alike(const Types& inputs, int count);
void expect_floats(const Types& inputs);
void expect_type(const Type& actual, const Type& expected);

/// Integers and booleans as Float32; floats as they are.
Tensor as_float(const Tensor& x);
/// Computes a function of floats in 32 bits at least, and rounds once.
Tensor rounded_once(const Tensor& x, const std::function<Tensor(const Tensor&)>& function);
/// The same values in the opposite order. Twice gives them back.
Tensor reverse_order(const Tensor& x);
/// The dtype in which two operands meet.
DType common_dtype(const Operand& a, const Operand& b);
/// Products of integers have 32 bits at least.
DType product_dtype(const TensorList& factors);
/// The operand as a tensor of that type.
Tensor conform(const Operand& operand, DType dtype, const Shape& shape);
Tensor emit_binary(Op op, const Operand& a, const Operand& b, DType dtype);
/// Positions in [0, size) as int32, after checking that they are from `lowest` to `highest`.
Tensor checked_indices(const Tensor& indices, int64_t size, int64_t lowest, int64_t highest,
                       std::string_view function);
/// Maps any int32 positions into [0, size), as the modes of `pad` do.
Tensor fold_positions(const Tensor& positions, int64_t size, const std::string& mode);
/// A Bool scalar.
Tensor as_predicate(const Tensor& value, std::string_view function);
/// For int32 indices that are known to be in range.
Tensor gather(const Tensor& table, const Tensor& indices, int axis = 0, int batch_axes = 0);
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// Axes in [0, rank), sorted; all of them for none.
Axes normalize_axes(const Axes& axes, int rank);
/// `tensor`, or zeros like `like` if it is undefined.
Tensor or_zeros(const Tensor& tensor, const Tensor& like);
TensorList or_zeros(TensorList tensors, const TensorList& like);
/// The geometry of a window of `size` over images of `input`.
Window make_window(Size2 input, Size2 size, const WindowOptions& options);
/// What one tap of each window sees along an axis, with zeros for the padding.
Tensor tap_of(const Tensor& x, int axis, const WindowAxis& window, int64_t tap);
void expect_images(const Type& type, int64_t height, int64_t width);

}  // namespace lockstep
