/* (x - mean) / sqrt(variance + epsilon) * scale + bias over any set of axes, which is what most
 * normalization operators compute. X, the scale and the bias are inputs 0 to 2, and Y is output 0.
 */
#pragma once

#include "engine/kernels/normalize/normalize.h"
#include "engine/ops/dense/elements.h"

struct standardize_spec {
    ringside_shape view; /* of X */
    uint32_t axes;       /* of the view, a bit for each that the moments are taken over */
    const ringside_shape *scale, *bias; /* which broadcast to the view; NULL for none */
    double epsilon;
    double outer_epsilon; /* added after the root */
    bool centers;
};

/* The first member of such an operator's params. */
struct standardize {
    ringside_shape view, groups, members;
    size_t group_strides[RINGSIDE_MAX_RANK], member_strides[RINGSIDE_MAX_RANK];
    size_t scale_strides[RINGSIDE_MAX_RANK], bias_strides[RINGSIDE_MAX_RANK];
    size_t group_count, member_count;
    int innermost; /* the axis of the view that the members end with */
    bool has_scale, has_bias, centers;
    double epsilon, outer_epsilon;
    struct standardization tuned;
};

/* Fills in the params, gives Y its shape, and chooses a run() that writes only Y. */
int standardize_prepare(struct op_prepare *prepare, const struct standardize_spec *spec);

struct group_moments {
    double mean, variance;
};

/* Writes the part of Y that shares one mean, for a run() that also has other outputs. */
struct group_moments standardize_group(const struct op_call *call, size_t group);

/* For an input of signature A. */
int require_floats(const struct node *node, size_t first, size_t end, struct error *error);
