/* Reads an ONNX file into the graph IR. */
#pragma once

#include "base/source.h"
#include "engine/graph/graph.h"

/* Fills an empty model, which is then ready for model_link(). Weights stay in the source's bytes
 * where their encoding allows. Functions are inlined, and a final ZipMap gives its plain tensor.
 *
 * Fails with -ENOTSUP for what is valid but out of scope, such as strings and sequences, with
 * -EINVAL for a file that is damaged or is no ONNX model, and with -ENOSPC beyond a limit. */
int onnx_read(const struct model_source *source, struct model *model, struct error *error);
