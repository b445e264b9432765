/* Operators that work along axes. */
#pragma once

#include "engine/kernels/pointwise/reduce.h"
#include "engine/ops/elementwise/wide.h"
#include "engine/ops/movement/shape_query.h"

/* A tensor as [outer, length, inner], around one axis. */
struct lines {
    size_t outer, length, inner;
};

static inline struct lines lines_along(const ringside_shape *shape, int axis)
{
    return (struct lines){shape_product(shape, 0, axis), (size_t)shape->dims[axis],
                          shape_product(shape, axis + 1, shape->rank)};
}

/* How many steps along the axis one block of neighbouring elements holds; at least one. */
static inline size_t lines_in_block(const struct lines *lines)
{
    return WIDE_BLOCK / wide_block(lines->inner);
}

/* As ArgMax: an index for each line, none of which is empty. */
void find_first_largest(const struct tensor *input, struct lines lines, int64_t *to);

/* Of a Reduce node whose input has a known rank: a bit for each axis that it reduces. */
int read_reduced_axes(const struct shape_query *query, unsigned *mask);

/* The shape after reducing the axes that have a bit in `mask`, by the node's "keepdims". */
ringside_shape reduced_shape(const struct shape_query *query, unsigned mask);

extern const struct op cumulative_ops[], log_cumulative_ops[], order_ops[], reduce_ops[];
