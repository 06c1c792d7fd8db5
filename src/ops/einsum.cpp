#include <map>

#include "ops/attention.h"
#include "ops/families.h"

namespace lockstep {
namespace {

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
  /// Sums over the axes that `needed` does not name.
  void keep_only(const std::string& needed) {
    for (int axis = count_of(letters) - 1; axis >= 0; --axis) {
      if (contains(needed, letters[axis])) continue;
      tensor = sum(tensor, {axis});
      letters.erase(axis, 1);
    }
  }
  /// Takes the diagonal of any two axes with one letter.
  void merge_repeats() {
    for (size_t first = 0; first < letters.size(); ++first) {
      const char letter = letters[first];
      const size_t second = letters.find(letter, first + 1);
      if (second == std::string::npos) continue;
      const Tensor last = moveaxis(moveaxis(tensor, second, -1), first, -1);
      const int64_t size = last.dim(-1);
      tensor = slice(reshape(last, last.shape().axes(0, -2) + Shape{size * size}), -1, 0,
                     size * size, size + 1);
      letters.erase(second, 1).erase(first, 1) += letter;
      return merge_repeats();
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

/// The product of two, with the axes that `output` names, in about that order.
Labelling contract(Labelling a, Labelling b, const std::string& output) {
  a.keep_only(b.letters + output);
  b.keep_only(a.letters + output);
  std::string batch;
  std::string rows;
  std::string columns;
  std::string inner;
  for (const char letter : output) {
    if ((!a.has(letter) && !b.has(letter)) || contains(batch + rows + columns, letter)) continue;
    std::string& unshared = a.has(letter) ? rows : columns;
    (a.has(letter) && b.has(letter) ? batch : unshared) += letter;
  }
  for (const char letter : a.letters) {
    if (!contains(output, letter)) inner += letter;
  }
  bool flip_a = false;
  bool flip_b = false;
  const Tensor left = a.matrices(batch, rows, inner, flip_a);
  const Tensor right = b.matrices(batch, inner, columns, flip_b);
  const Tensor product =
      reshape(with_attention_found(emit(Op::MatMul, {left, right}, MatMulSpec{flip_a, flip_b})),
              a.sizes(batch + rows) + b.sizes(columns));
  return {product, batch + rows + columns};
}

bool is_unnamed(char letter) { return letter >= '0' && letter <= '9'; }

/// Checks each letter's size, and drops the unnamed axes that only broadcast.
std::map<char, int64_t> settle_sizes(std::vector<Labelling>& operands) {
  std::map<char, int64_t> sizes;
  for (const auto& [tensor, letters] : operands) {
    require(count_of(letters) == tensor.rank(), "\"{}\" does not fit shape {}", letters,
            tensor.shape());
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const int64_t own = tensor.dim(axis);
      int64_t& size = sizes.try_emplace(letters[axis], own).first->second;
      const bool broadcasts = is_unnamed(letters[axis]) && (size == 1 || own == 1);
      require(size == own || broadcasts, "the sizes of \"{}\" are {} and {}",
              is_unnamed(letters[axis]) ? "..." : letters.substr(axis, 1), size, own);
      if (size == 1) size = own;
    }
  }
  for (auto& [tensor, letters] : operands) {
    for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
      if (tensor.dim(axis) == sizes[letters[axis]]) continue;
      tensor = squeeze(tensor, axis);
      letters.erase(axis, 1);
    }
  }
  return sizes;
}

/// Multiplies the two whose product is the smallest.
void contract_best_pair(std::vector<Labelling>& operands, const std::string& output,
                        const std::map<char, int64_t>& sizes) {
  const auto needed_after = [&](int first, int second) {
    std::string needed = output;
    for (int k = 0; k < count_of(operands); ++k) {
      if (k != first && k != second) needed += operands[k].letters;
    }
    return needed;
  };
  std::tuple<double, int, int> best{INFINITY, 0, 1};
  for (int i = 0; i < count_of(operands); ++i) {
    for (int j = i + 1; j < count_of(operands); ++j) {
      const std::string needed = needed_after(i, j);
      double elements = 1;
      for (const auto& [letter, size] : sizes) {
        if (contains(needed, letter) && (operands[i].has(letter) || operands[j].has(letter)))
          elements *= static_cast<double>(size);
      }
      best = std::min(best, {elements, i, j});
    }
  }
  const auto [elements, i, j] = best;
  operands[i] = contract(operands[i], operands[j], needed_after(i, j));
  operands.erase(operands.begin() + j);
}

/// Without an arrow: the unnamed axes, then the letters that stand once, in alphabetical order.
std::string implicit_output(std::string inputs) {
  const std::string all = inputs;
  std::erase_if(inputs,
                [&](char c) { return c == ',' || c == '.' || std::ranges::count(all, c) > 1; });
  std::ranges::sort(inputs);
  return "..." + inputs;
}

Tensor evaluate_equation(std::string equation, const TensorList& tensors) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string inputs = equation.substr(0, arrow);
  require(std::ranges::count(inputs, ',') + 1 == std::ssize(tensors) &&
              std::ranges::none_of(equation, is_unnamed),
          "expected letters for each of the {} operands, in the form \"ab,bc->ac\"",
          tensors.size());
  std::string output =
      arrow == std::string::npos ? implicit_output(inputs) : equation.substr(arrow + 2);
  std::vector<Labelling> operands;
  int unnamed = 0;
  for (const Tensor& tensor : tensors) {
    const std::string letters = inputs.substr(0, inputs.find(','));
    inputs.erase(0, letters.size() + 1);
    const int count = tensor.rank() - count_of(letters) + 3;
    if (contains(letters, '.')) unnamed = std::max(unnamed, count);
    operands.push_back(
        Labelling{cast(tensor, product_dtype(tensors)), spell_ellipsis(letters, count)});
  }
  output = spell_ellipsis(output, unnamed);
  const std::map<char, int64_t> sizes = settle_sizes(operands);
  for (const char letter : output) {
    require(sizes.contains(letter), "the output's '{}' is in no operand", letter);
    require(std::ranges::count(output, letter) == 1, "the output repeats '{}'", letter);
  }
  for (Labelling& operand : operands) operand.merge_repeats();
  while (operands.size() > 1) contract_best_pair(operands, output, sizes);
  operands[0].keep_only(output);
  return operands[0].arranged(output);
}

}  // namespace

Tensor einsum(const std::string& equation, const TensorList& operands) {
  std::vector<Shape> shapes;
  for (const Tensor& operand : operands) shapes.push_back(operand.shape());
  return with_context(text("einsum \"{}\" of {}", equation, join(shapes, " and ")),
                      [&] { return evaluate_equation(equation, operands); });
}

Tensor einsum(const std::string& equation, const Tensor& a, const Tensor& b) {
  return einsum(equation, TensorList{a, b});
}

}  // namespace lockstep
