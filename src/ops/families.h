#pragma once

#include "core/fail.h"
#include "graph/trace.h"
#include "lockstep/ops.h"

// What the files of ops share. Each keeps the builders and the rules of one family.
namespace lockstep {

using Types = std::vector<Type>;

std::vector<OpRules> source_rules();
std::vector<OpRules> unary_rules();
std::vector<OpRules> binary_rules();
std::vector<OpRules> movement_rules();
std::vector<OpRules> gather_rules();
std::vector<OpRules> reduction_rules();
std::vector<OpRules> matmul_rules();
std::vector<OpRules> convolution_rules();
std::vector<OpRules> pooling_rules();
std::vector<OpRules> scan_rules();
std::vector<OpRules> normalization_rules();
std::vector<OpRules> random_rules();
std::vector<OpRules> lstm_rules();
std::vector<OpRules> lstm_layer_rules();
std::vector<OpRules> collective_rules();
std::vector<OpRules> slice_rules();

void expect_operands(const Types& inputs, int count);
/// Throws unless all operands have one type, and returns it.
const Type& expect_alike(const Types& inputs, int count);
void expect_floats(const Types& inputs);
void expect_type(const Type& actual, const Type& expected);

/// Integers and booleans as Float32; floats as they are.
Tensor as_float(const Tensor& x);
/// The dtype that two operands meet in.
DType promote(DType a, DType b);
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// Axes in [0, rank), sorted; all of them for none.
Axes normalize_axes(const Axes& axes, int rank);
/// `tensor`, or zeros like `like` if it is undefined.
Tensor or_zeros(const Tensor& tensor, const Tensor& like);
/// The geometry of a window of `size` over images of `input`.
Window make_window(Size2 input, Size2 size, const WindowOptions& options);
void expect_images(const Type& type, int64_t height, int64_t width);

}  // namespace lockstep
