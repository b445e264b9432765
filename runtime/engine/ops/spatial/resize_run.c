/* Resizes one axis at a time, from tables of the inputs that make each output. */
#include "engine/kernels/pointwise/resample.h"
#include "engine/ops/element.h"
#include "engine/ops/spatial/resize.h"
#include "engine/ops/spatial/spatial.h"

#include <math.h>
#include <string.h>

/* In a table of sources: the output lies outside the input, and takes the extrapolation value. */
#define OUTSIDE (-1)

/* Dividing last makes a coordinate exact wherever it is whole or a half. */
static double unscaled(const struct resize_axis *axis, double x)
{
    return x * axis->denominator / axis->numerator;
}

static double input_coordinate(const struct resize_params *params, const struct resize_axis *axis,
                               int64_t index)
{
    double x = (double)index, last = (double)(axis->input - 1), steps = (double)(axis->output - 1);
    switch (params->coordinates) {
    case COORDINATES_HALF_PIXEL_SYMMETRIC:
        return last / 2 + unscaled(axis, x - steps / 2);
    case COORDINATES_PYTORCH_HALF_PIXEL:
        return steps > 0 ? unscaled(axis, x + 0.5) - 0.5 : 0;
    case COORDINATES_ALIGN_CORNERS:
        return steps > 0 ? x * last / steps : 0;
    case COORDINATES_ASYMMETRIC:
        return unscaled(axis, x);
    case COORDINATES_TF_HALF_PIXEL:
        return unscaled(axis, x + 0.5);
    case COORDINATES_TF_CROP:
        if (steps > 0)
            return axis->start * last + x * (axis->end - axis->start) * last / steps;
        return 0.5 * (axis->start + axis->end) * last;
    default:
        return unscaled(axis, x + 0.5) - 0.5;
    }
}

static bool is_outside(const struct resize_params *params, const struct resize_axis *axis, double x)
{
    return params->coordinates == COORDINATES_TF_CROP &&
           !(x >= 0 && x <= (double)(axis->input - 1));
}

static int64_t clamp_index(const struct resize_axis *axis, int64_t index)
{
    return index < 0 ? 0 : index < axis->input ? index : axis->input - 1;
}

static enum resize_rounding rounding_of(const struct resize_params *params,
                                        const struct resize_axis *axis)
{
    if (params->rounding != ROUND_BY_SCALE)
        return params->rounding;
    return resize_scale(axis) < 1 ? ROUND_UP : ROUND_DOWN;
}

static int64_t nearest_source(const struct resize_params *params, const struct resize_axis *axis,
                              int64_t index)
{
    /* The two ways in which PyTorch and TensorFlow pick a neighbour. Both multiply in float32,
     * which decides the coordinates that lie on a boundary. */
    enum resize_rounding rounding = rounding_of(params, axis);
    if (params->coordinates == COORDINATES_ASYMMETRIC && rounding == ROUND_DOWN)
        return clamp_index(axis, (int64_t)((float)index * axis->float_step));
    if ((params->coordinates == COORDINATES_HALF_PIXEL && rounding == ROUND_HALF_UP) ||
        (params->coordinates == COORDINATES_TF_HALF_PIXEL && rounding == ROUND_DOWN))
        return clamp_index(axis, (int64_t)(((float)index + 0.5f) * axis->float_step));

    double x = input_coordinate(params, axis, index);
    if (is_outside(params, axis, x))
        return OUTSIDE;
    double below = floor(x), fraction = x - below;
    bool up = rounding == ROUND_HALF_DOWN ? fraction > 0.5
              : rounding == ROUND_HALF_UP ? fraction >= 0.5
                                          : fraction > 0 && rounding == ROUND_UP;
    return clamp_index(axis, (int64_t)below + up);
}

/* Whether the kernel can make the rows along an axis whose elements are `pitch` bytes apart. */
static bool suits_kernel(const struct resize_params *params, const struct resize_axis *axis,
                         size_t pitch)
{
    return pitch == sizeof(float) && params->coordinates != COORDINATES_TF_CROP &&
           axis->input <= INT32_MAX;
}

/* Gives the kernel its table of sources, from one that is [output][taps]. */
static struct resampling plan_resampling(const struct op_call *call, const struct resize_axis *axis,
                                         const int64_t *sources)
{
    const struct resize_params *params = call->params;
    int32_t *table = (int32_t *)((char *)call->scratch + params->row_sources);
    for (int64_t tap = 0; tap < axis->taps; tap++)
        for (int64_t i = 0; i < axis->output; i++)
            table[tap * axis->output + i] = (int32_t)sources[i * axis->taps + tap];
    return (struct resampling){axis->input, axis->output, axis->taps, table, NULL};
}

struct gathering {
    const struct resize_params *params;
    int last;                                  /* beyond this axis, nothing changes */
    const int64_t *sources[RINGSIDE_MAX_RANK]; /* NULL for an axis that does not */
    size_t input_pitch[RINGSIDE_MAX_RANK], output_pitch[RINGSIDE_MAX_RANK];
    ringside_type type;
    struct resampling rows; /* along the last axis; without taps if the kernel does not suit */
};

static void extrapolate(const struct gathering *gathering, char *to, size_t bytes)
{
    struct tensor part = {.data = to, .type = gathering->type};
    part.count = bytes / ringside_type_size(part.type);
    for (size_t i = 0; i < part.count; i++)
        element_set(&part, i, gathering->params->extrapolation);
}

static void gather_along(const struct gathering *gathering, int axis, char *to, const char *from)
{
    const int64_t *sources = gathering->sources[axis];
    size_t pitch = gathering->output_pitch[axis], input_pitch = gathering->input_pitch[axis];
    int64_t count = gathering->params->axes[axis].output;
    if (axis + 1 >= gathering->last && gathering->rows.taps) {
        bool is_row = axis == gathering->last;
        return ISA_TABLE(resample_kernels)
            ->rows(&gathering->rows, (float *)to, (const float *)from, is_row ? NULL : sources,
                   is_row ? 1 : (size_t)count);
    }
    for (int64_t i = 0; i < count; i++, to += pitch) {
        int64_t source = sources ? sources[i] : i;
        if (source == OUTSIDE)
            extrapolate(gathering, to, pitch);
        else if (axis == gathering->last)
            memcpy(to, from + source * input_pitch, pitch);
        else if (sources && i && source == sources[i - 1])
            memcpy(to, to - pitch, pitch);
        else
            gather_along(gathering, axis + 1, to, from + source * input_pitch);
    }
}

int resize_nearest_run(const struct op_call *call)
{
    const struct resize_params *params = call->params;
    const struct tensor *input = call->inputs[0], *output = call->outputs[0];
    struct gathering gathering = {.params = params, .type = input->type};
    int64_t *table = (int64_t *)((char *)call->scratch + params->sources);
    size_t size = ringside_type_size(input->type);
    for (int i = 0; i < params->rank; i++) {
        const struct resize_axis *axis = &params->axes[i];
        gathering.input_pitch[i] = shape_product(&input->shape, i + 1, params->rank) * size;
        gathering.output_pitch[i] = shape_product(&output->shape, i + 1, params->rank) * size;
        if (!axis->taps)
            continue;
        gathering.last = i;
        gathering.sources[i] = table;
        for (int64_t j = 0; j < axis->output; j++)
            *table++ = nearest_source(params, axis, j);
    }
    const struct resize_axis *last = &params->axes[gathering.last];
    if (size == sizeof(float) && suits_kernel(params, last, gathering.output_pitch[gathering.last]))
        gathering.rows = plan_resampling(call, last, gathering.sources[gathering.last]);
    gather_along(&gathering, 0, output->data, input->data);
    return 0;
}

static double filter_weight(const struct resize_params *params, double distance)
{
    double x = fabs(distance), a = params->cubic_coefficient;
    if (params->mode == RESIZE_LINEAR)
        return x < 1 ? 1 - x : 0;
    if (x <= 1)
        return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

static void weigh_output(const struct resize_params *params, const struct resize_axis *axis,
                         int64_t index, int64_t *sources, double *weights)
{
    double x = input_coordinate(params, axis, index);
    if (is_outside(params, axis, x)) {
        sources[0] = OUTSIDE;
        memset(weights, 0, (size_t)axis->taps * sizeof *weights);
        return;
    }
    double squeeze = params->antialias ? fmin(resize_scale(axis), 1) : 1, total = 0;
    int64_t first = (int64_t)floor(x) - axis->taps / 2 + 1;
    for (int64_t tap = 0; tap < axis->taps; tap++) {
        sources[tap] = clamp_index(axis, first + tap);
        bool excluded = params->exclude_outside && sources[tap] != first + tap;
        weights[tap] = excluded ? 0 : filter_weight(params, ((double)(first + tap) - x) * squeeze);
        total += weights[tap];
    }
    bool normalize = (params->antialias || params->exclude_outside) && total != 0;
    for (int64_t tap = 0; normalize && tap < axis->taps; tap++)
        weights[tap] /= total;
}

/* One output index of one axis: `inner` elements, each a weighted sum of `taps` others. */
struct blend {
    const int64_t *sources;
    const double *weights;
    const float *float_weights; /* the same, rounded */
    int64_t taps;
    size_t inner;
};

/* In fixed pieces, which the compiler turns into vectors. */
static void blend_floats(const struct blend *blend, float *restrict to, const float *restrict from)
{
    enum { PIECE = 8 };
    size_t i = 0;
    for (; i + PIECE <= blend->inner; i += PIECE) {
        float sums[PIECE] = {0};
        for (int64_t tap = 0; tap < blend->taps; tap++)
#pragma GCC unroll 8
            for (size_t lane = 0; lane < PIECE; lane++)
                sums[lane] +=
                    blend->float_weights[tap] * from[blend->sources[tap] * blend->inner + i + lane];
        memcpy(to + i, sums, sizeof sums);
    }
    for (; i < blend->inner; i++) {
        float sum = 0;
        for (int64_t tap = 0; tap < blend->taps; tap++)
            sum += blend->float_weights[tap] * from[blend->sources[tap] * blend->inner + i];
        to[i] = sum;
    }
}

static void blend_any(const struct blend *blend, const struct tensor *to, size_t at,
                      const struct tensor *from, size_t first, float extrapolation)
{
    bool outside = blend->sources[0] == OUTSIDE;
    for (size_t i = 0; i < blend->inner; i++) {
        double sum = outside ? extrapolation : 0;
        for (int64_t tap = 0; !outside && tap < blend->taps; tap++)
            sum += blend->weights[tap] *
                   element_get(from, first + blend->sources[tap] * blend->inner + i);
        element_set(to, at + i, type_is_floating(to->type) ? sum : nearbyint(sum));
    }
}

static void interpolate_axis(const struct op_call *call, int index, const struct tensor *to,
                             const struct tensor *from)
{
    const struct resize_params *params = call->params;
    const struct resize_axis *axis = &params->axes[index];
    int64_t *sources = (int64_t *)((char *)call->scratch + params->sources);
    double *weights = (double *)((char *)call->scratch + params->weights);
    float *float_weights = (float *)((char *)call->scratch + params->float_weights);
    for (int64_t i = 0; i < axis->output; i++)
        weigh_output(params, axis, i, sources + i * axis->taps, weights + i * axis->taps);

    size_t outer = shape_product(&from->shape, 0, index);
    size_t inner = shape_product(&from->shape, index + 1, params->rank);
    if (from->type == RINGSIDE_FLOAT32 && suits_kernel(params, axis, inner * sizeof(float))) {
        struct resampling rows = plan_resampling(call, axis, sources);
        for (int64_t tap = 0; tap < axis->taps; tap++)
            for (int64_t i = 0; i < axis->output; i++)
                float_weights[tap * axis->output + i] = (float)weights[i * axis->taps + tap];
        rows.weights = float_weights;
        return ISA_TABLE(resample_kernels)->rows(&rows, to->data, from->data, NULL, outer);
    }
    for (int64_t i = 0; i < axis->output * axis->taps; i++)
        float_weights[i] = (float)weights[i];
    for (size_t slab = 0, at = 0; slab < outer; slab++) {
        size_t first = slab * axis->input * inner;
        for (int64_t i = 0; i < axis->output; i++, at += inner) {
            struct blend blend = {sources + i * axis->taps, weights + i * axis->taps,
                                  float_weights + i * axis->taps, axis->taps, inner};
            if (from->type == RINGSIDE_FLOAT32 && blend.sources[0] != OUTSIDE)
                blend_floats(&blend, (float *)to->data + at, (const float *)from->data + first);
            else
                blend_any(&blend, to, at, from, first, params->extrapolation);
        }
    }
}

int resize_interpolating_run(const struct op_call *call)
{
    const struct resize_params *params = call->params;
    struct tensor from = *call->inputs[0];
    for (int pass = 0; pass < params->pass_count; pass++) {
        int axis = params->passes[pass];
        struct tensor to = *call->outputs[0];
        if (pass + 1 < params->pass_count) {
            to = (struct tensor){.data = (char *)call->scratch + params->stages[pass % 2],
                                 .type = resize_stage_type(from.type),
                                 .shape = from.shape};
            to.shape.dims[axis] = params->axes[axis].output;
            to.count = shape_product(&to.shape, 0, to.shape.rank);
        }
        interpolate_axis(call, axis, &to, &from);
        from = to;
    }
    return 0;
}
