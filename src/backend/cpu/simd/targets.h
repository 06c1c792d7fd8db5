#pragma once

// Included first by every file that Highway compiles for several instruction sets. Kernels keep
// vectors in arrays, which rules out the targets whose vector size is unknown. SSSE3 adds little.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
