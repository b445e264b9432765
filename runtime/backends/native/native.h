/* The native engine, for ONNX and LightGBM models on the CPU. */
#pragma once

#include "container/backend.h"

extern const struct backend native_backend;
