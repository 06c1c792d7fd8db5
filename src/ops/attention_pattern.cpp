#include <cmath>

#include "ops/attention.h"
#include "ops/families.h"
#include "ops/score_view.h"

// Much code spells attention out: a product, a scale, a bias, a mask, a softmax, dropout and a
// second product. This reads such a chain backwards from its end.
namespace lockstep {
namespace {

struct Chain {
  AttentionSpec spec{.averages = true};
  Tensor query{}, bias{};
  /// The Threefry of the dropout.
  Tensor words{};
  /// The masks before the softmax, and one after it.
  std::vector<ScoreView> hiding{};
  std::optional<ScoreView> zeroing{};
};
using FoundChain = std::optional<Chain>;

/// An operand of a MatMul as (batch, heads, rows, columns).
ScoreView::Places matrix_places(int rank, bool is_transposed) {
  return {0, rank == 4 ? 1 : -1, rank - (is_transposed ? 1 : 2), rank - (is_transposed ? 2 : 1)};
}

bool only_rounds(const ScoreView& x) {
  const auto is_narrow = [](DType dtype) { return is_float(dtype) && dtype != DType::Float64; };
  return x.op() == Op::Convert && is_narrow(x.dtype()) && is_narrow(x.operand(0).dtype());
}

/// x as (other, factor), if it multiplies or divides by a constant.
std::optional<std::pair<ScoreView, double>> as_multiple(const ScoreView& x) {
  for (int side = x.op() == Op::Div ? 1 : 0; side < 2 && (x.op() == Op::Mul || x.op() == Op::Div);
       ++side) {
    const double number = x.operand(side).number().value_or(0);
    if (number > 0 && std::isfinite(number))
      return std::pair(x.operand(1 - side), x.op() == Op::Mul ? number : 1 / number);
  }
  return std::nullopt;
}

/// Notes a dropout, if `uniform` is a draw of one number for each weight, in their order.
bool read_draw(const ScoreView& uniform, std::optional<double> rate, const ScoreView& weights,
               Chain& chain) {
  const auto scaled = as_multiple(uniform);
  if (chain.words.defined() || !(rate > 0.0) || uniform.dtype() != DType::Float32 || !scaled ||
      scaled->second != 0x1p-24 || scaled->first.op() != Op::Convert)
    return false;
  const ScoreView top = scaled->first.operand(0);
  if (top.op() != Op::ShiftRight || top.operand(1).number() != 8.0) return false;
  const ScoreView words = top.operand(0);
  if (words.op() != Op::Threefry) return false;
  for (int axis = 0, last = -1; axis < 4; last = std::max(last, words.places()[axis++])) {
    if (words.size(axis) != weights.size(axis) || (words.has(axis) && words.places()[axis] < last))
      return false;
  }
  for (const int scalar : {0, 1, 3}) {
    if (words.operand(scalar).as_mask().source().shape().elements() != 1) return false;
  }
  const Tensor counters = Trace::operand_of(words.source(), 2);
  if (Trace::producer_of(counters).op != Op::Reshape ||
      Trace::producer_of(Trace::operand_of(counters, 0)).op != Op::Iota)
    return false;
  chain.words = words.source();
  chain.spec.dropout = rate.value_or(0);
  return true;
}

/// (batch, length, heads, width). Heads that are only repeats of others are left out.
Tensor as_heads(const Tensor& matrices, const ScoreView::Places& places, bool finds_groups) {
  const ScoreView view(matrices, {places[0], places[2], places[1], places[3]}, false);
  Tensor heads = view.tensor();
  if (!finds_groups || view.op() != Op::Reshape || view.source().shape() != heads.shape() ||
      !std::ranges::equal(view.places(), std::array{0, 1, 2, 3},
                          [](int place, int axis) { return place < 0 || place == axis; }))
    return heads;
  const Tensor spread = Trace::operand_of(view.source(), 0);
  if (Trace::producer_of(spread).op != Op::Broadcast || spread.rank() != 5) return heads;
  const Tensor groups = Trace::operand_of(spread, 0);
  const Shape shape = heads.shape().with(2, spread.dim(2));
  const bool repeats = groups.shape() == shape.axes(0, 3) + Shape{1, shape[3]} &&
                       spread.shape().with(3, 1) == groups.shape();
  return repeats ? reshape(groups, shape) : heads;
}

struct Matrices {
  Tensor matrices;
  ScoreView::Places places;
};

/// From the softmax back to the first product. The scale must come before any bias or mask.
FoundChain read_scores(const ScoreView& x, Chain chain, Matrices& keys, int depth = 0) {
  constexpr int kLongest = 8;
  constexpr double kHighestHidden = -1e8;
  if (depth == kLongest) return std::nullopt;
  if (only_rounds(x)) return read_scores(x.operand(0), chain, keys, depth + 1);
  if (const auto scaled = as_multiple(x)) {
    chain.spec.scale *= scaled->second;
    return read_scores(scaled->first, chain, keys, depth + 1);
  }
  const bool is_outermost = chain.spec.scale == 1 && !chain.bias.defined();
  if (x.op() == Op::Select && is_outermost && chain.hiding.empty()) {
    // With -inf, a query that sees nothing is NaN unless the mask is applied again.
    const double hidden = x.operand(2).number().value_or(0);
    if (!(hidden <= kHighestHidden) || (std::isinf(hidden) && !chain.zeroing)) return std::nullopt;
    chain.hiding.push_back(x.operand(0).as_mask());
    return read_scores(x.operand(1), chain, keys, depth + 1);
  }
  for (int side = 0; is_outermost && side < (x.op() == Op::Add   ? 2
                                             : x.op() == Op::Sub ? 1
                                                                 : 0);
       ++side) {
    FoundChain found = read_scores(x.operand(side), chain, keys, depth + 1);
    if (!found || found->bias.defined() || found->hiding.size() != chain.hiding.size()) continue;
    const Tensor bias = x.operand(1 - side).as_mask().tensor();
    found->bias = x.op() == Op::Sub ? -bias : bias;
    return found;
  }
  const int rank = x.source().rank();
  if (x.op() != Op::MatMul || rank < 3 || rank > 4) return std::nullopt;
  const auto& product = std::get<MatMulSpec>(x.attributes());
  const ScoreView::Places& at = x.places();
  const int key_side = at[ScoreView::kKeys] - (rank - 2);
  if (key_side < 0 || at[0] >= rank - 2 || at[1] >= rank - 2 ||
      (x.has(ScoreView::kQueries) && at[ScoreView::kQueries] < rank - 2))
    return std::nullopt;
  const auto side = [&](int index) {
    const ScoreView::Places own =
        matrix_places(rank, index == 0 ? product.transpose_a : !product.transpose_b);
    return Matrices{Trace::operand_of(x.source(), index), {at[0], at[1], own[2], own[3]}};
  };
  chain.query = as_heads(side(1 - key_side).matrices, side(1 - key_side).places, false);
  keys = side(key_side);
  return chain;
}

/// From the second product back to the softmax.
FoundChain read_weights(ScoreView x, Matrices& keys) {
  Chain chain;
  while (x.op() != Op::Softmax) {
    if (only_rounds(x)) {
      x = x.operand(0);
    } else if (const auto scaled = as_multiple(x)) {
      chain.spec.gain *= scaled->second;
      x = scaled->first;
    } else if (x.op() == Op::Select && x.operand(2).number() == 0.0) {
      const ScoreView kept = x.operand(0);
      const bool drops = kept.op() == Op::LessEqual &&
                         read_draw(kept.operand(1), kept.operand(0).number(), x, chain);
      if (!drops && chain.zeroing) return std::nullopt;
      if (!drops) chain.zeroing = kept.as_mask();
      x = x.operand(1);
    } else {
      return std::nullopt;
    }
  }
  if (x.places()[ScoreView::kKeys] != x.source().rank() - 1) return std::nullopt;
  FoundChain found = read_scores(x.operand(0), chain, keys);
  if (!found || !found->zeroing) return found;
  found->spec.averages = false;
  return contains(found->hiding, *found->zeroing) ? found : std::nullopt;
}

}  // namespace

Tensor with_attention_found(const Tensor& product) {
  const int rank = product.rank();
  if (Trace::producer_of(product).op != Op::MatMul || rank < 3 || rank > 4 ||
      !is_float(product.dtype()) || product.dtype() == DType::Float64)
    return product;
  const auto [flips_a, flips_b] = Trace::producer_of(product).get<MatMulSpec>();
  Matrices keys;
  const FoundChain chain = read_weights(
      ScoreView(Trace::operand_of(product, 0), matrix_places(rank, flips_a), false), keys);
  if (!chain) return product;

  const Matrices values{Trace::operand_of(product, 1), matrix_places(rank, flips_b)};
  Tensor key = as_heads(keys.matrices, keys.places, true);
  Tensor value = as_heads(values.matrices, values.places, true);
  if (key.dim(2) != value.dim(2)) {
    key = as_heads(keys.matrices, keys.places, false);
    value = as_heads(values.matrices, values.places, false);
  }
  TensorList masks;
  for (const ScoreView& mask : chain->hiding) masks.push_back(mask.tensor());
  TensorList seed;
  for (const int word : {0, 1, 3}) {
    if (!chain->words.defined()) break;
    seed.push_back(reshape(
        ScoreView(Trace::operand_of(chain->words, word), {-1, -1, -1, -1}, true).source(), {1}));
  }
  const DType dtype = promote(key.dtype(), value.dtype());
  const Tensor heads =
      emit_attention({cast(chain->query, dtype), cast(key, dtype), cast(value, dtype)}, masks,
                     chain->bias, seed.empty() ? Tensor() : concatenate(seed, 0), chain->spec);
  const Tensor same = reshape(transpose(heads, {0, 2, 1, 3}), product.shape());
  return emit(Op::Shortcut, {product, cast(same, product.dtype())});
}

}  // namespace lockstep
