/* ONNX Runtime, for the ONNX models that no backend of our own covers. Its runs lock and allocate.
 */
#pragma once

#include "container/backend.h"

extern const struct backend onnxruntime_backend;
