/* The end of a register tile: ReLU or Clip, with no operation for a bound that is infinite. */
#pragma once

#include "engine/kernels/vector.h"

#include <math.h>

/* NaN stays. */
VEC_INLINE void clip_all(vec *sums, size_t count, float low, float high)
{
    if (low > -INFINITY) {
        UNROLLED
        for (size_t i = 0; i < count; i++)
            sums[i] = vec_max(vec_splat(low), sums[i]);
    }
    if (high < INFINITY) {
        UNROLLED
        for (size_t i = 0; i < count; i++)
            sums[i] = vec_min(vec_splat(high), sums[i]);
    }
}
