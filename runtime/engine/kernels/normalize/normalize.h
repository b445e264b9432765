/* float32 normalization of rows that lie end to end and are not empty. `to` is `from` or does not
 * overlap it. */
#pragma once

#include "engine/kernels/isa.h"

#include <stddef.h>

/* (x - mean) / (sqrt(variance + epsilon) + outer_epsilon) * scale + bias */
struct standardization {
    size_t rows, length;
    float epsilon, outer_epsilon;
    bool centers; /* else the mean counts as 0 */

    /* Element i of all the rows together has scale[i / span % count], and likewise its bias, which
     * can be NULL. A row is a whole number of spans, and `count` spans a whole number of rows. */
    const float *scale, *bias;
    size_t span, count;
};

struct normalize_kernels {
    void (*standardize)(const struct standardization *how, float *to, const float *from);
};

ISA_DECLARE(struct normalize_kernels, normalize_kernels);
