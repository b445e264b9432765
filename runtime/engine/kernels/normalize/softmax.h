/* float32 softmax. `to` is `from` or does not overlap it, and no size is 0. A NaN or a positive
 * infinity makes everything that is normalized with it NaN. */
#pragma once

#include "engine/kernels/isa.h"

#include <stddef.h>

struct softmax_kernels {
    /* Along each row of a [rows, length] matrix. */
    void (*along_rows)(float *to, const float *from, size_t rows, size_t length, bool logarithm);

    /* Along each column of a [length, columns] matrix. */
    void (*along_columns)(float *to, const float *from, size_t length, size_t columns,
                          bool logarithm);

    /* Adds a row of an attention mask to its scores. */
    void (*add_mask)(float *scores, const float *mask, size_t count);
};

ISA_DECLARE(struct softmax_kernels, softmax_kernels);
