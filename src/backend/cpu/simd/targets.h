#pragma once

// Included first by every file that Highway compiles for several instruction sets. Kernels keep
// vectors in arrays, which rules out the sets whose vector size is unknown. The others add little.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
