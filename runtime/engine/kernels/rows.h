/* Reductions along short rows cost more than the rows' other work, unless VEC_WIDTH rows share
 * them. So the kernels take a block of that many rows, or else a single one. */
#pragma once

#include "engine/kernels/vector.h"

/* Lane r of the result is the sum, or the largest, of the lanes of partial[r], which it spoils. */
VEC_INLINE vec reduce_rows(vec *partial, int rows, bool largest)
{
    if (rows == 1)
        return vec_splat(largest ? vec_largest(partial[0]) : vec_sum(partial[0]));
    /* A tree of pairs: each result joins the queue behind what is still to be reduced. */
    UNROLLED
    for (int i = 0; i < rows - 1; i++) {
        vec a = partial[2 * i % rows], b = partial[(2 * i + 1) % rows];
        vec even = vec_even_lanes(a, b), odd = vec_odd_lanes(a, b);
        partial[i] = largest ? vec_max(even, odd) : even + odd;
    }
    return partial[rows - 2];
}

/* Rows of a block are read side by side, which the cache does not reward for long ones. */
VEC_INLINE bool takes_block(size_t rows_left, size_t length)
{
    return VEC_WIDTH > 1 && rows_left >= VEC_WIDTH && length <= 16 * VEC_WIDTH;
}
