#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_matmul(const Types& inputs, const Attributes& attributes) {
  expect_operands(inputs, 2);
  expect_floats(inputs);
  const auto [transpose_a, transpose_b] = std::get<MatMulSpec>(attributes);
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  require(a.rank() >= 2 && a.rank() == b.rank() && a.axes(0, -2) == b.axes(0, -2) &&
              a.dim(transpose_a ? -2 : -1) == b.dim(transpose_b ? -1 : -2),
          "cannot multiply {} by {}", a, b);
  return {{inputs[0].dtype,
           a.axes(0, -2) + Shape{a.dim(transpose_a ? -1 : -2), b.dim(transpose_b ? -2 : -1)}}};
}

Tensor multiply(const Tensor& left, bool transpose_left, const Tensor& right,
                bool transpose_right) {
  return emit(Op::MatMul, {left, right}, MatMulSpec{transpose_left, transpose_right});
}

TensorList matmul_gradient(const Backward& backward) {
  const auto [flip_a, flip_b] = backward.node.get<MatMulSpec>();
  const Tensor& a = backward.inputs[0];
  const Tensor& b = backward.inputs[1];
  const Tensor& dy = backward.dy();
  return {flip_a ? multiply(b, flip_b, dy, true) : multiply(dy, false, b, !flip_b),
          flip_b ? multiply(dy, true, a, flip_a) : multiply(a, !flip_a, dy, false)};
}

/// A tensor with a letter for each axis.
struct Labelling {
  Tensor tensor;
  std::string letters;

  bool has(char letter) const { return contains(letters, letter); }
  Shape sizes(const std::string& some) const {
    Shape shape;
    for (const char letter : some)
      shape.push_back(tensor.dim(static_cast<int>(letters.find(letter))));
    return shape;
  }
  Tensor arranged(const std::string& order) const {
    Axes axes;
    for (const char letter : order) axes.push_back(static_cast<int>(letters.find(letter)));
    return order == letters ? tensor : transpose(tensor, axes);
  }
  /// As a stack of matrices. `flipped` says whether their axes are (second, first), which is
  /// chosen where it saves a copy, or lets the copy move whole rows.
  Tensor matrices(const std::string& batch, const std::string& first, const std::string& second,
                  bool& flipped) const {
    flipped = letters != batch + first + second &&
              (letters == batch + second + first ||
               (!first.empty() && !second.empty() && letters.back() == first.back()));
    const std::string& rows = flipped ? second : first;
    const std::string& columns = flipped ? first : second;
    return reshape(arranged(batch + rows + columns),
                   sizes(batch) + Shape{sizes(rows).elements(), sizes(columns).elements()});
  }
  /// Sums over the axes that neither `other` nor `output` names.
  void drop_private_axes(const Labelling& other, const std::string& output) {
    for (int axis = count_of(letters) - 1; axis >= 0; --axis) {
      if (other.has(letters[axis]) || contains(output, letters[axis])) continue;
      tensor = sum(tensor, {axis});
      letters.erase(axis, 1);
    }
  }
};

/// Spells "..." as the last `count` digits, so that the operands line up from the right.
std::string spell_ellipsis(std::string letters, int count) {
  const size_t dots = letters.find("...");
  if (dots == std::string::npos) return letters;
  require(count >= 0 && count <= 10, "\"{}\" does not fit its operand", letters);
  return letters.replace(dots, 3, std::string("0123456789").substr(10 - count));
}

void expect_distinct_letters(std::string letters) {
  std::sort(letters.begin(), letters.end());
  require(std::adjacent_find(letters.begin(), letters.end()) == letters.end(),
          "a letter is repeated within one operand");
}

Tensor contract(Labelling a, Labelling b, const std::string& output) {
  for (const Labelling* operand : {&a, &b}) {
    require(count_of(operand->letters) == operand->tensor.rank(), "\"{}\" does not fit shape {}",
            operand->letters, operand->tensor.shape());
    expect_distinct_letters(operand->letters);
  }
  expect_distinct_letters(output);
  a.drop_private_axes(b, output);
  b.drop_private_axes(a, output);

  std::string batch;
  std::string rows;
  std::string columns;
  std::string inner;
  for (const char letter : output) {
    require(a.has(letter) || b.has(letter), "the output's '{}' is in neither operand", letter);
    std::string& unshared = a.has(letter) ? rows : columns;
    (a.has(letter) && b.has(letter) ? batch : unshared) += letter;
  }
  for (const char letter : a.letters) {
    if (!contains(output, letter)) inner += letter;
  }
  require(a.sizes(batch + inner) == b.sizes(batch + inner), "the sizes of \"{}\" are {} and {}",
          batch + inner, a.sizes(batch + inner), b.sizes(batch + inner));
  bool flip_a = false;
  bool flip_b = false;
  const Tensor left = a.matrices(batch, rows, inner, flip_a);
  const Tensor right = b.matrices(batch, inner, columns, flip_b);
  const Tensor product =
      reshape(multiply(left, flip_a, right, flip_b), a.sizes(batch + rows) + b.sizes(columns));
  return Labelling{product, batch + rows + columns}.arranged(output);
}

DType product_dtype(const Tensor& a, const Tensor& b) {
  const DType dtype = promote(a.dtype(), b.dtype());
  return is_float(dtype) ? dtype : DType::Float32;
}

}  // namespace

std::vector<OpRules> matmul_rules() {
  return {{Op::MatMul, "matmul", infer_matmul, matmul_gradient}};
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  require(a.rank() >= 1 && b.rank() >= 1 && a.dim(-1) == b.dim(b.rank() == 1 ? 0 : -2),
          "matmul: cannot multiply {} by {}", a.shape(), b.shape());
  if (b.rank() == 1) return squeeze(matmul(a, expand_dims(b, 1)), -1);
  if (a.rank() == 1) return squeeze(matmul(expand_dims(a, 0), b), -2);
  const Tensor left = cast(a, product_dtype(a, b));
  const Tensor right = cast(b, product_dtype(a, b));
  if (b.rank() == 2) {
    return reshape(multiply(reshape(left, {-1, a.dim(-1)}), false, right, false),
                   a.shape().with(-1, b.dim(1)));
  }
  const Shape batch = broadcast_shapes(a.shape().axes(0, -2), b.shape().axes(0, -2));
  return multiply(broadcast_to(left, batch + Shape{a.dim(-2), a.dim(-1)}), false,
                  broadcast_to(right, batch + Shape{b.dim(-2), b.dim(-1)}), false);
}

Tensor einsum(const std::string& equation, const Tensor& a, const Tensor& b) {
  return with_context(text("einsum \"{}\" of {} and {}", equation, a.shape(), b.shape()), [&] {
    std::string compact = equation;
    std::erase(compact, ' ');
    const size_t comma = compact.find(',');
    const size_t arrow = compact.find("->");
    require(arrow != std::string::npos && comma < arrow, "expected the form \"ab,bc->ac\"");
    int unnamed = 0;
    const auto label = [&](const Tensor& operand, const std::string& letters) {
      const int count = operand.rank() - count_of(letters) + 3;
      if (contains(letters, '.')) unnamed = std::max(unnamed, count);
      return Labelling{cast(operand, product_dtype(a, b)), spell_ellipsis(letters, count)};
    };
    const Labelling left = label(a, compact.substr(0, comma));
    const Labelling right = label(b, compact.substr(comma + 1, arrow - comma - 1));
    return contract(left, right, spell_ellipsis(compact.substr(arrow + 2), unnamed));
  });
}

}  // namespace lockstep
