#pragma once

// The whole public API.
#include "lockstep/callbacks.h"
#include "lockstep/classes.h"
#include "lockstep/error.h"
#include "lockstep/files.h"
#include "lockstep/gradient_check.h"
#include "lockstep/layers.h"
#include "lockstep/model.h"
#include "lockstep/random.h"
#include "lockstep/readers.h"
#include "lockstep/safetensors.h"
#include "lockstep/tune.h"
