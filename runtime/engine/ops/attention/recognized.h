/* The operators that stand for MatMul(Softmax(MatMul(Q, K^T) * scale + mask), V). */
#pragma once

#include "engine/ops/attention/attention.h"
#include "engine/ops/dense/strided_view.h"

#define ATTENTION_AXES 4

/* The operands as the two products see them, so K is [..., depth, keys]. Strides are 1 along the
 * last axis, or for K along one of the last two. */
struct attention_views {
    struct strided_view q, k, v, mask, y;
};

struct head_layout head_layout_of(const struct strided_view *view);

/* Zeroes the padding too, so that equal nodes can be merged. */
void attention_of_views(struct attention *attention, const struct attention_views *views,
                        double scale);

/* The attribute `plan` of FusedAttention, whose shapes are static. */
struct fused_attention {
    struct attention attention;
    ringside_shape shape; /* of the output */
    bool is_transposed;
};

/* That of DynamicAttention. Each of its operands and its result goes through a transposition, which
 * keeps the last axis or, for K, can make it the one before. */
struct dynamic_attention {
    struct axis_order q, k, v, y;
    double scale;
};
