/* Convolution and pooling of float32 images, in two layouts. In ONNX's own, the planar one, vectors
 * run along the positions of a plane. With the channels last, they run along the channels of a
 * pixel, so neither the width of the image nor its padding nor a stride leaves a lane idle. */
#pragma once

#include "engine/kernels/activation/activation.h"

#include <stddef.h>

/* Tap t of output j reads input `first + j * stride + t * dilation`, if that is in [0, input). */
struct window_axis {
    ptrdiff_t input, output;
    ptrdiff_t first, stride;
    ptrdiff_t taps, dilation;
    ptrdiff_t first_weight, weight_step; /* where the taps lie in a filter */
};

/* Outputs [start, start + count) alone. */
static inline struct window_axis axis_part(struct window_axis axis, ptrdiff_t start,
                                           ptrdiff_t count)
{
    axis.first += start * axis.stride;
    axis.output = count;
    return axis;
}

/* Drops the taps at both ends that only ever read padding. None might be left. */
struct window_axis axis_trim(struct window_axis axis);

/* A transposed convolution, where input i adds tap t to output `first + i * stride + t * dilation`,
 * is an ordinary one of stride 1 for the outputs phase, phase + stride, and so on. */
struct window_axis axis_phase(const struct window_axis *transposed, ptrdiff_t phase);

/* Filters are packed as [group][block][tap][input channel][FILTER_BLOCK output channels]. */
#define FILTER_BLOCK 16

static inline size_t filter_blocks(size_t outputs)
{
    return (outputs + FILTER_BLOCK - 1) / FILTER_BLOCK;
}

enum convolution_layout {
    LAYOUT_PLANAR,
    LAYOUT_CHANNELS_LAST,
    LAYOUT_FROM_PLANAR, /* only the output has its channels last; not for a depthwise one */
};

/* Winograd's method. Along a row, 9 - taps neighbouring outputs take 8 products in all. In pairs,
 * two rows of outputs moreover take 4 such products for their 3 rows of taps. */
enum winograd { WINOGRAD_NONE, WINOGRAD_ROWS, WINOGRAD_PAIRS };

struct convolution {
    struct window_axis rows, columns;
    size_t groups;
    size_t inputs, outputs; /* channels of one group */
    size_t filter_taps;     /* before any trimming */
    enum convolution_layout layout;
    struct activation activation;
    enum winograd winograd; /* what there are filters for; the plan clears it unless they pay */

    /* From convolution_plan(). */
    float low, high; /* results are clipped to these, which can be all that the activation does */
    ptrdiff_t band;  /* output rows that are done together; columns if there is only one row */
    size_t scratch_bytes;

    /* Unless a planar input can be read as it lies, it is staged a band at a time: one padded copy
     * for each column tap and each phase of the row stride, as wide as the output. Every tap is
     * then a constant offset, and a plane is one long row. */
    bool staged;
    ptrdiff_t phases;    /* row taps this far apart read the same copy, */
    ptrdiff_t shift;     /* this many rows apart */
    size_t staged_pitch; /* floats from channel to channel */
};

/* Its filters are not packed, but [channel][tap], or with the channels last [tap][channel]. */
static inline bool is_depthwise(size_t group_inputs, size_t group_outputs)
{
    return group_inputs == 1 && group_outputs == 1;
}

/* Trims the axes and fills in the plan. False if the scratch would overflow. */
bool convolution_plan(struct convolution *convolution);

/* Roughly the cycles that one image takes, for choosing between layouts. It need not be planned. */
double convolution_cost(const struct convolution *convolution);
double transposition_cost(double floats);

/* What pooling or resizing saves by having the channels last. */
double channelwise_gain(double pixels, double channels, double taps);

struct convolution_data {
    float *output;
    const float *input;
    const float *filters;
    const float *winograd_filters;
    const float *bias;   /* can be NULL */
    const float *addend; /* like the output, or NULL; not for a planar or a depthwise one */
    void *scratch;       /* aligned to 64 bytes */
};

/* Convolves one image. */
void convolve(const struct convolution *convolution, const struct convolution_data *data);

/* The outputs of an image with its channels last are cut into bands along this axis. */
static inline const struct window_axis *banded_axis(const struct convolution *convolution)
{
    return convolution->rows.output > 1 ? &convolution->rows : &convolution->columns;
}

#define CONVOLUTION_CHANNEL_STEP 64

/* Some of those outputs, which then have the bits that the whole convolution gives them. */
struct convolution_part {
    ptrdiff_t start, end; /* along the banded axis; with Winograd's method, whole bands */

    /* Of one group. Unless they are all, there is only one group, and they start at a multiple of
     * CONVOLUTION_CHANNEL_STEP. */
    size_t first_channel, end_channel;
};

/* False if Winograd's method was inexact for a part that has only some channels. All the channels
 * of that band must then be done without it. */
bool convolve_part(const struct convolution *convolution, const struct convolution_data *data,
                   const struct convolution_part *part);

/* The taps in a row of the method: those of a filter's column, if it has no other. */
static inline ptrdiff_t winograd_width(const struct convolution *unplanned)
{
    return unplanned->columns.taps > 1 ? unplanned->columns.taps : unplanned->rows.taps;
}

/* The form that is possible and pays most, for a convolution that is not yet planned. */
enum winograd winograd_choice(const struct convolution *convolution);

/* Filters of one group, whose `taps` are rows of `width`. */
struct winograd_filters {
    enum winograd form;
    size_t inputs, outputs, taps, width;
};

/* How many values stand for the taps of one filter. Outputs are padded to whole blocks. */
size_t winograd_taps(const struct winograd_filters *filters);

/* Writes those of the filter from one input to one output. */
void winograd_pack_filter(const struct winograd_filters *filters, float *packed, size_t output,
                          size_t input, const float *taps);

struct pooling {
    struct window_axis rows, columns;
    size_t channels;

    /* An average is divided by the product of these, one for each output row and column. They are
     * NULL for a maximum, which propagates NaN. */
    const float *row_counts, *column_counts;
};

typedef void pool_kernel(const struct pooling *pooling, float *output, const float *input);

struct pool_kernels {
    pool_kernel *windows;
    void (*maxima)(float *output, const float *input, size_t planes, size_t size);
    void (*means)(float *output, const float *input, size_t planes, size_t size);
};

ISA_DECLARE(struct pool_kernels, pool_kernels);

void pool_channels_last(const struct pooling *pooling, float *output, const float *input);
