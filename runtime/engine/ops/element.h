/* One element of any number type as a double, for the paths of operators that are not tuned. */
#pragma once

#include "base/convert.h"
#include "engine/graph/graph.h"

#include <assert.h>

static inline double element_get(const struct tensor *tensor, size_t index)
{
    if (tensor->type == RINGSIDE_FLOAT32)
        return ((const float *)tensor->data)[index];
    if (tensor->type == RINGSIDE_FLOAT64)
        return ((const double *)tensor->data)[index];
    return value_as_double(tensor->data, tensor->type, index);
}

/* element_set(), for any type. */
void element_convert(const struct tensor *tensor, size_t index, double value);

/* An integer type takes the whole part, and saturates; NaN becomes 0. Does nothing for an
 * absent output. */
static inline void element_set(const struct tensor *tensor, size_t index, double value)
{
    assert(!tensor || index < tensor->count);
    if (tensor && tensor->type == RINGSIDE_FLOAT32)
        ((float *)tensor->data)[index] = (float)value;
    else if (tensor)
        element_convert(tensor, index, value);
}
