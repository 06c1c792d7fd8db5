#include <numbers>

#include "core/random.h"
#include "ops/families.h"
#include "ops/random.h"
#include "runtime/state.h"

namespace lockstep {

RandomStream::RandomStream(std::optional<int64_t> seed)
    : counter_(zero_variable({DType::Int32, {}}, "random_counter")) {
  const uint64_t key = make_key(seed);
  for (unsigned i = 0; i < key_.size(); ++i) {
    key_[i] = Variable(Array::full({}, static_cast<int32_t>(key >> (32 * i)), DType::Int32),
                       {.name = "random_key", .trainable = false});
  }
}

Tensor RandomStream::bits(const Shape& shape) const {
  const Tensor low_key = key_[0].read();
  const Tensor high_key = key_[1].read();
  const Tensor draw = counter_.read();
  counter_.assign(draw + 1);
  return random_words(shape, low_key, high_key, draw);
}

Tensor RandomStream::uniform(const Shape& shape) const { return uniform_from_words(bits(shape)); }

Tensor RandomStream::normal(const Shape& shape) const {
  const Tensor radius = sqrt(-2 * log(1 - uniform(shape)));
  return radius * cos(2 * std::numbers::pi * uniform(shape));
}

// 63 bits for a range of at most 2^40 leave no bias that could be seen.
Tensor RandomStream::integers(const Shape& shape, int64_t low, int64_t high, DType dtype) const {
  constexpr double kWidestRange = 0x1p40;
  require(low < high && static_cast<double>(high) - static_cast<double>(low) <= kWidestRange,
          "integers: expected from 1 to 2^40 numbers, got those from {} up to {}", low, high);
  require(is_integer(dtype) && holds(dtype, static_cast<double>(low)) &&
              holds(dtype, static_cast<double>(high - 1)),
          "integers: {} does not hold the numbers from {} up to {}", dtype, low, high);
  const Tensor high_bits = bits(shape);
  return cast(mod(wide_from_words(high_bits, bits(shape)), high - low) + low, dtype);
}

// The class whose logit is the largest after Gumbel noise is added has the softmax's odds.
Tensor RandomStream::categorical(const Tensor& logits, int64_t count) const {
  require(logits.rank() >= 1 && logits.dim(-1) > 0 && count >= 0,
          "categorical: cannot draw {} classes from logits of shape {}", count, logits.shape());
  const Tensor scores = stop_gradient(cast(logits, promote(logits.dtype(), DType::Float32)));
  const Tensor largest = max(scores, {-1}, true);
  check(is_finite(largest), largest, "categorical: the largest logit of a row is {}");
  const Tensor spread = expand_dims(scores - largest, -2);
  return argmax(spread + gumbel_from_words(bits(spread.shape().with(-2, count))));
}

Tensor RandomStream::permutation(int64_t count) const {
  const Tensor high_bits = bits({count});
  return argsort(wide_from_words(high_bits, bits({count})));
}

Tensor RandomStream::shuffle(const Tensor& x, int axis) const {
  return gather(x, permutation(x.dim(axis)), normalize_axis(axis, x.rank()));
}

}  // namespace lockstep
