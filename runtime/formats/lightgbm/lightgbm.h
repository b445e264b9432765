/* LightGBM's own text models. Converting them to ONNX would change their answers. */
#pragma once

#include "base/source.h"
#include "engine/graph/graph.h"

/* Fills in an empty model, whose input "input" is [rows, features] of `input_type`, float32 or
 * float64, and whose output "output" is [rows, classes] of float64: what LightGBM's predict() gives
 * for the same values. Fails with -EINVAL for a damaged file, and with -ENOTSUP for linear trees or
 * an unknown objective. */
int lightgbm_read(const struct model_source *source, ringside_type input_type, struct model *model,
                  struct error *error);
