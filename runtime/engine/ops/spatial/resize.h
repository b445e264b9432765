/* Resize and Upsample: what resize.c works out for resize_run.c. */
#pragma once

#include "engine/ops/op.h"

enum resize_mode { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC };

enum resize_coordinates {
    COORDINATES_HALF_PIXEL,
    COORDINATES_HALF_PIXEL_SYMMETRIC,
    COORDINATES_PYTORCH_HALF_PIXEL,
    COORDINATES_ALIGN_CORNERS,
    COORDINATES_ASYMMETRIC,
    COORDINATES_TF_HALF_PIXEL,
    COORDINATES_TF_CROP,
};

enum resize_rounding {
    ROUND_HALF_DOWN,
    ROUND_HALF_UP,
    ROUND_DOWN,
    ROUND_UP,
    ROUND_BY_SCALE, /* before opset 11: up when shrinking, else down */
};

struct resize_axis {
    int64_t input, output;
    double numerator, denominator; /* of the scale; whole numbers, if sizes were given */
    float float_step;              /* the scale's inverse as PyTorch and TensorFlow have it */
    double start, end;             /* the region of interest */
    int64_t taps;                  /* inputs that each output is made from */
};

static inline double resize_scale(const struct resize_axis *axis)
{
    return axis->numerator / axis->denominator;
}

struct resize_params {
    int mode, coordinates, rounding;
    bool antialias, exclude_outside;
    float cubic_coefficient, extrapolation;
    int rank;
    struct resize_axis axes[RINGSIDE_MAX_RANK];

    /* The axes that change, in the order in which they are interpolated. */
    int passes[RINGSIDE_MAX_RANK];
    int pass_count;

    size_t sources, row_sources, weights, float_weights, stages[2]; /* offsets in the scratch */
};

/* Interpolation passes tensors of this type from axis to axis. */
static inline ringside_type resize_stage_type(ringside_type type)
{
    return type == RINGSIDE_FLOAT32 ? RINGSIDE_FLOAT32 : RINGSIDE_FLOAT64;
}

op_run resize_nearest_run, resize_interpolating_run;
