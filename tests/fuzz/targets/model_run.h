/* Loads a model on the native engine and runs it, in two ways that must give the same bits: with
 * its usual plan, and with memory of its own for each tensor. */
#pragma once

#include "base/source.h"
#include "container/options.h"

/* The model's metadata can give an input's values under its name, and its shape under NAME.shape,
 * as numbers that are read round and round. The file's size picks the instruction set. Sets small
 * limits in `options`. */
void model_run(const struct model_source *source, struct model_options *options);
