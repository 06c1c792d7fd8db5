#pragma once

// The operations on tensors. They follow NumPy: operands broadcast, negative axes count from the
// end, and integers meet floats as floats.
#include "lockstep/ops/arrays.h"
#include "lockstep/ops/attention.h"
#include "lockstep/ops/control.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/indexing.h"
#include "lockstep/ops/neural.h"
