/* Runs ONNX models with fixed shapes on an NVIDIA GPU. It is always built; what needs the CUDA
 * toolkit is in a module, which the first model loads. */
#pragma once

#include "container/backend.h"

extern const struct backend cuda_backend;
