/* Reading a tensor where it lay before it was transposed, reshaped or sliced. */
#pragma once

#include "engine/graph/rewrite.h"

/* Element [i, j, ...] is element `first + i * strides[0] + j * strides[1] + ...` of `source`. */
struct strided_view {
    struct value *source;
    size_t first;
    ringside_shape shape;
    size_t strides[RINGSIDE_MAX_RANK]; /* 0 along a dimension of 1 */
};

/* Whether the node's output, of a static shape, is its input 0 with every element where it was.
 * False for NULL. */
bool keeps_element_order(const struct node *node);

/* All of a value that is static and not empty. */
struct strided_view view_of_value(struct value *value);

/* Moves the view from its source to the input of the node that made it. False, leaving the view
 * alone, unless that node only moves elements and strides can still describe them. */
bool view_step_back(struct strided_view *view);
