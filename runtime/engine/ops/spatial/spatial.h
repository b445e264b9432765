/* What the files of this family share. */
#pragma once

#include "engine/ops/table.h"

#include <math.h>

extern const struct op causal_conv_ops[], conv_ops[], conv_packing_ops[], direct_conv_ops[],
    global_pool_ops[], pad_ops[], pool_ops[], resize_ops[], unpool_ops[];

/* Rewrites. */
int conv_absorb_affine(struct node *node, struct error *error);
int conv_absorb_padding(struct node *node, struct error *error);
int conv_absorb_followers(struct node *node, struct error *error);
int choose_layouts(struct node *node, struct error *error);

/* Gives a reduction over a convolution's pixels a Squeeze of its own, so that it can stay in that
 * layout. */
int keep_reduced_axes(struct node *node, struct error *error);
int drop_idle_transpose(struct node *node, struct error *error);

/* Moves the channels of [batch, channels, ...] to the end, and back. */
ringside_shape shape_channels_last(ringside_shape planar);
ringside_shape shape_planar(ringside_shape channels_last);

/* A string attribute as its place among `choices`, which end with NULL. Absent, it is the first. */
int node_choice(const struct node *node, const char *name, const char *const *choices, int *index,
                struct error *error);

/* Where each of `count` listed axes lies in [0, rank). With a NULL list, they are the first. */
int resolve_axes(const int64_t *listed, size_t count, int rank, int *axes, struct error *error);

/* memcpy(), without a call for the usual size. */
static inline void copy_element(void *to, const void *from, size_t size)
{
    if (size == sizeof(float))
        __builtin_memcpy(to, from, sizeof(float));
    else
        __builtin_memcpy(to, from, size);
}

/* An infer() that gives output 0 the rank of input 0. */
int infer_same_rank(struct node *node, struct error *error);

/* The `variant` of a pooling operator. */
enum pool_kind { POOL_MAX, POOL_AVERAGE, POOL_LP };

/* The attribute p of a norm. */
int node_power(const struct node *node, double *power, struct error *error);

/* The usual powers need no call. */
static inline double norm_term(double x, double power)
{
    return power == 2 ? x * x : power == 1 ? fabs(x) : pow(fabs(x), power);
}

static inline double norm_of_total(double total, double power)
{
    return power == 2 ? sqrt(total) : power == 1 ? total : pow(total, 1 / power);
}
