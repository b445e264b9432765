/* Common element-wise operations that no chain does, on their own types. The results are those of
 * kernels/wide, which serves all the rest, except that the circular and hyperbolic functions have
 * a relative error of up to 5e-7. */
#pragma once

#include "engine/kernels/pointwise/chain.h"

#include <stdbool.h>

/* An operand that `repeats` is a single element; at most one does. An operation on one operand
 * ignores the second, and the first does not repeat. `to` can be an operand with elements of the
 * same size. */
struct typed_row {
    void *to;
    const void *operands[2];
    bool repeats[2];
    size_t count;
    float alpha, beta; /* of the step */
};

typedef void typed_kernel(const struct typed_row *row);

struct typed_kernels {
    /* For operands of the type `from`; NULL if there is none. */
    typed_kernel *(*find)(enum operation operation, ringside_type from, ringside_type to);
};

ISA_DECLARE(struct typed_kernels, typed_kernels);
