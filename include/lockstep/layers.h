#pragma once

// The built-in layers. Names, options, defaults and weights are Keras 3's. Channels come last,
// unless a layer's `data_format` is "channels_first".
#include "lockstep/layers/activation.h"
#include "lockstep/layers/attention.h"
#include "lockstep/layers/categories.h"
#include "lockstep/layers/convolution.h"
#include "lockstep/layers/core.h"
#include "lockstep/layers/images.h"
#include "lockstep/layers/merging.h"
#include "lockstep/layers/normalization.h"
#include "lockstep/layers/pooling.h"
#include "lockstep/layers/preprocessing.h"
#include "lockstep/layers/recurrent.h"
#include "lockstep/layers/regularization.h"
#include "lockstep/layers/reshaping.h"
