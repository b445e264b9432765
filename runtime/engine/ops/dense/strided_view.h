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

/* The same with no source, for any valid tensor. */
struct strided_view view_of_shape(const ringside_shape *shape);

/* Axis i of a transposition's result is axes[i] of its input. */
struct axis_order {
    int axes[RINGSIDE_MAX_RANK];
};

struct axis_order order_kept(void);

/* False unless the node, which can be NULL, is a valid Transpose of an input with known axes. */
bool order_of_transpose(const struct node *node, struct axis_order *order);

ringside_shape shape_in_order(const ringside_shape *input, const struct axis_order *order);

/* A transposition's result as a view of its input, and its input as a view of its result. */
struct strided_view view_in_order(const ringside_shape *input, const struct axis_order *order);
struct strided_view view_before_order(const ringside_shape *result, const struct axis_order *order);

/* Moves the view from its source to the input of the node that made it. False, leaving the view
 * alone, unless that node only moves elements and strides can still describe them. */
bool view_step_back(struct strided_view *view);
