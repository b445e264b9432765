/* The casts at the two ends of a chain. For sources that are compiled for each instruction set. */
#pragma once

#include "engine/kernels/vector.h"

#include <ringside/tensor.h>

/* From rows of one of CHAIN_INPUT_TYPES other than float32, `row_stride` elements apart. */
void ISA_NAME(load_floats)(ringside_type type, float *restrict to, const void *restrict from,
                           size_t rows, size_t columns, size_t row_stride);

/* To one of CHAIN_OUTPUT_TYPES other than float32. */
void ISA_NAME(store_floats)(ringside_type type, void *restrict to, const float *restrict from,
                            size_t count);
