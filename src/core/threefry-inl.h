// No include guard: the SIMD kernels include this in the namespace of each instruction set, since
// a template can use only the instructions that were enabled where it was defined. Everything
// else includes core/random.h.

/// Threefry-2x32 with 20 rounds (Salmon et al., 2011), in place on the counter (x0, x1). `Word` is
/// an integer, a vector or a traced tensor, so every back end shares this one definition. `ops`
/// supplies wrapping `add`, `exclusive_or`, `rotate` (left) and `constant`.
template <class Word, class Ops>
[[gnu::always_inline]] inline void threefry(const Ops& ops, const Word& key0, const Word& key1,
                                            Word& x0, Word& x1) {
  constexpr std::array<int, 8> kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  const std::array<Word, 3> keys = {
      key0, key1, ops.exclusive_or(ops.exclusive_or(key0, key1), ops.constant(0x1BD11BDA))};
  x0 = ops.add(x0, key0);
  x1 = ops.add(x1, key1);
#pragma GCC unroll 5
  for (int group = 1; group <= 5; ++group) {
#pragma GCC unroll 4
    for (int turn = 0; turn < 4; ++turn) {
      x0 = ops.add(x0, x1);
      x1 = ops.exclusive_or(ops.rotate(x1, kRotations[(group - 1) % 2 * 4 + turn]), x0);
    }
    x0 = ops.add(x0, keys[group % 3]);
    x1 = ops.add(x1, ops.add(keys[(group + 1) % 3], ops.constant(group)));
  }
}
