#pragma once

// The built-in layers. Names, options, defaults and weights are Keras 3's. Channels come last.
#include "lockstep/layers/convolution.h"
#include "lockstep/layers/core.h"
#include "lockstep/layers/normalization.h"
#include "lockstep/layers/recurrent.h"
