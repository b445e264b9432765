/* Makes rows of float32 from elements of other rows, which is how a Resize changes its last axis.
 */
#pragma once

#include "engine/kernels/isa.h"

#include <stddef.h>
#include <stdint.h>

/* The tables are [taps][output]. Along the outputs, a tap's sources never go down. */
struct resampling {
    size_t input, output, taps;
    const int32_t *sources;
    const float *weights; /* NULL copies the bits of a single tap */
};

struct resample_kernels {
    /* The rows lie end to end on both sides, which do not overlap. Each is made from the row that
     * `row_sources` names, or with NULL from its own. */
    void (*rows)(const struct resampling *how, float *to, const float *from,
                 const int64_t *row_sources, size_t rows);
};

ISA_DECLARE(struct resample_kernels, resample_kernels);
