/* One element of any number type as a double, for the paths of operators that are not tuned. */
#pragma once

#include "base/convert.h"
#include "engine/graph/graph.h"

static inline double element_get(const struct tensor *tensor, size_t index)
{
    if (tensor->type == RINGSIDE_FLOAT32)
        return ((const float *)tensor->data)[index];
    if (tensor->type == RINGSIDE_FLOAT64)
        return ((const double *)tensor->data)[index];
    return value_as_double(tensor->data, tensor->type, index);
}

/* An integer type takes the whole part, and saturates; NaN becomes 0. Does nothing for an
 * absent output. */
void element_set(const struct tensor *tensor, size_t index, double value);
