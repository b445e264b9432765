/* The shapes and attributes of Resize and Upsample. */
#include "engine/ops/spatial/resize.h"

#include "engine/ops/element.h"
#include "engine/ops/spatial/spatial.h"

#include <math.h>

#define LENGTH_LIMIT 0x1p40f
#define MAX_WRITTEN_DENOMINATOR 4096
#define SMALL_IMAGE_SIDES 128 /* the output's height and width together */

/* An operator's `variant`: where the scales are. */
enum { SCALES_ATTRIBUTE, SCALES_SECOND, SCALES_OR_SIZES };

enum aspect_policy { ASPECT_STRETCH, ASPECT_NOT_LARGER, ASPECT_NOT_SMALLER };

struct resize_request {
    struct tensor region, scales, sizes; /* empty if they are left out */
    int axes[RINGSIDE_MAX_RANK];
    size_t axis_count;
};

static int read_modes(const struct node *node, struct resize_params *params, struct error *error)
{
    static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    static const char *const transforms[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    params->antialias = node_int(node, "antialias", 0);
    params->exclude_outside = node_int(node, "exclude_outside", 0);
    params->cubic_coefficient = node_float(node, "cubic_coeff_a", -0.75f);
    params->extrapolation = node_float(node, "extrapolation_value", 0);
    params->coordinates = COORDINATES_ASYMMETRIC;
    params->rounding = ROUND_BY_SCALE;
    int status = node_choice(node, "mode", modes, &params->mode, error);
    if (status < 0 || node->op->variant != SCALES_OR_SIZES)
        return status;
    status = node_choice(node, "nearest_mode", roundings, &params->rounding, error);
    if (status < 0)
        return status;
    status = node_choice(node, "coordinate_transformation_mode", transforms, &params->coordinates,
                         error);
    /* The two differ at an output length of 1, and exporters went on writing the outdated one. */
    if (params->coordinates == COORDINATES_PYTORCH_HALF_PIXEL &&
        node->graph->model->is_from_pytorch)
        params->coordinates = COORDINATES_HALF_PIXEL;
    return status;
}

static struct tensor input_or_empty(const struct op_prepare *prepare, size_t index)
{
    return prepare->inputs[index] ? *prepare->inputs[index] : (struct tensor){0};
}

static int read_request(const struct op_prepare *prepare, struct resize_request *request)
{
    const struct node *node = prepare->node;
    *request = (struct resize_request){.scales.type = RINGSIDE_FLOAT32};
    if (node->op->variant == SCALES_ATTRIBUTE) {
        request->scales.data = (void *)node_floats(node, "scales", &request->scales.count);
    } else if (node->op->variant == SCALES_SECOND) {
        request->scales = *prepare->inputs[1];
    } else {
        request->region = input_or_empty(prepare, 1);
        request->scales = input_or_empty(prepare, 2);
        request->sizes = input_or_empty(prepare, 3);
    }
    int rank = prepare->inputs[0]->shape.rank;
    const int64_t *listed = node_ints(node, "axes", &request->axis_count);
    if (!request->axis_count) {
        listed = NULL;
        request->axis_count = rank;
    }
    if (request->scales.count + request->sizes.count != request->axis_count ||
        (request->scales.count && request->sizes.count))
        return fail(prepare->error, -EINVAL,
                    "it has %zu scales and %zu sizes, but needs %zu of one and none of the other",
                    request->scales.count, request->sizes.count, request->axis_count);
    return resolve_axes(listed, request->axis_count, rank, request->axes, prepare->error);
}

/* A file has a scale such as 1.2 or 1/3 only in float32. The library that trained the model had it
 * in float64, which is most likely the simplest fraction that rounds to the same float32. */
static double scale_as_written(float scale)
{
    double rest = scale, numerators[2] = {0, 1}, denominators[2] = {1, 0};
    while (denominators[1] < MAX_WRITTEN_DENOMINATOR) {
        double term = floor(rest);
        double numerator = term * numerators[1] + numerators[0];
        double denominator = term * denominators[1] + denominators[0];
        if ((float)(numerator / denominator) == scale)
            return numerator / denominator;
        numerators[0] = numerators[1];
        numerators[1] = numerator;
        denominators[0] = denominators[1];
        denominators[1] = denominator;
        rest = 1 / (rest - term);
    }
    return scale;
}

static int fail_scale(const struct resize_axis *axis, double scale, struct error *error)
{
    return fail(error, -EINVAL, "a length of %lld cannot be scaled by %g", (long long)axis->input,
                scale);
}

/* 10 times 0.7 is 7 in both precisions, but 100 times 2.1 is 210 only in PyTorch's. */
static int apply_scale(struct resize_axis *axis, float scale, bool is_from_pytorch,
                       struct error *error)
{
    double length = is_from_pytorch && scale > 0 ? scale_as_written(scale) * (double)axis->input
                                                 : scale * (float)axis->input;
    if (!(scale > 0 && length < LENGTH_LIMIT))
        return fail_scale(axis, scale, error);
    axis->numerator = scale;
    axis->float_step = (float)(1 / scale_as_written(scale));
    axis->output = scale == 1 ? axis->input : (int64_t)length;
    return 0;
}

static int apply_size(struct resize_axis *axis, int64_t size, struct error *error)
{
    if (size < 0 || (float)size >= LENGTH_LIMIT || (size && !axis->input))
        return fail(error, -EINVAL, "a length of %lld cannot be resized to %lld",
                    (long long)axis->input, (long long)size);
    axis->output = size;
    if (axis->input) {
        axis->numerator = (double)size;
        axis->denominator = (double)axis->input;
        axis->float_step = (float)axis->input / (float)size;
    }
    return 0;
}

static int apply_scale_of(struct resize_axis *axis, const struct resize_axis *other,
                          struct error *error)
{
    double length = round((double)axis->input * other->numerator / other->denominator);
    if (!(other->numerator > 0 && length < LENGTH_LIMIT))
        return fail_scale(axis, resize_scale(other), error);
    axis->output = (int64_t)length;
    axis->numerator = other->numerator;
    axis->denominator = other->denominator;
    axis->float_step = other->float_step;
    return 0;
}

static int apply_sizes(const struct node *node, const struct resize_request *request,
                       struct resize_params *params, struct error *error)
{
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    int policy;
    int status = node_choice(node, "keep_aspect_ratio_policy", policies, &policy, error);
    const struct resize_axis *deciding = NULL;
    for (size_t i = 0; status == 0 && i < request->axis_count; i++) {
        struct resize_axis *axis = &params->axes[request->axes[i]];
        status = apply_size(axis, tensor_index(&request->sizes, i), error);
        if (!deciding ||
            (resize_scale(axis) < resize_scale(deciding)) == (policy == ASPECT_NOT_LARGER))
            deciding = axis;
    }
    for (size_t i = 0; status == 0 && policy != ASPECT_STRETCH && i < request->axis_count; i++)
        status = apply_scale_of(&params->axes[request->axes[i]], deciding, error);
    return status;
}

/* Whether PyTorch would pick nearest neighbours with its kernel for small images. */
static bool is_small_image(const struct resize_params *params, const struct resize_request *request)
{
    if (params->mode != RESIZE_NEAREST || params->coordinates != COORDINATES_ASYMMETRIC ||
        (params->rounding != ROUND_DOWN && params->rounding != ROUND_BY_SCALE) ||
        params->rank != 4 || request->axis_count < 2)
        return false;
    const int *sides = request->axes + request->axis_count - 2;
    return params->axes[sides[0]].output + params->axes[sides[1]].output <= SMALL_IMAGE_SIDES;
}

/* A scale such as 1.1 can leave a short axis its length, and 2.1 can just double it. PyTorch then
 * goes by the lengths: in the first case if it interpolates linearly, and in both for the nearest
 * neighbours in a small image. */
static void round_scales(struct resize_params *params, const struct resize_request *request)
{
    bool is_linear = params->mode == RESIZE_LINEAR && !params->antialias &&
                     (params->coordinates == COORDINATES_HALF_PIXEL ||
                      params->coordinates == COORDINATES_PYTORCH_HALF_PIXEL);
    int largest = is_small_image(params, request) ? 2 : is_linear;
    for (int i = 0; i < params->rank; i++) {
        struct resize_axis *axis = &params->axes[i];
        for (int factor = 1; factor <= largest; factor++) {
            if (axis->output == factor * axis->input) {
                axis->numerator = factor;
                axis->float_step = 1 / (float)factor;
            }
        }
    }
}

static int resolve_lengths(const struct op_prepare *prepare, const struct resize_request *request)
{
    struct resize_params *params = prepare->params;
    const ringside_shape *shape = &prepare->inputs[0]->shape;
    params->rank = shape->rank;
    for (int i = 0; i < shape->rank; i++)
        params->axes[i] = (struct resize_axis){shape->dims[i],   shape->dims[i],  .numerator = 1,
                                               .denominator = 1, .float_step = 1, .end = 1};
    if (params->coordinates == COORDINATES_TF_CROP && request->region.count) {
        if (request->region.count != 2 * request->axis_count)
            return fail(prepare->error, -EINVAL, "roi has %zu entries for %zu axes",
                        request->region.count, request->axis_count);
        for (size_t i = 0; i < request->axis_count; i++) {
            struct resize_axis *axis = &params->axes[request->axes[i]];
            axis->start = element_get(&request->region, i);
            axis->end = element_get(&request->region, request->axis_count + i);
        }
    }
    if (request->sizes.count)
        return apply_sizes(prepare->node, request, params, prepare->error);
    bool is_from_pytorch = prepare->node->graph->model->is_from_pytorch;
    int status = 0;
    for (size_t i = 0; status == 0 && i < request->axis_count; i++)
        status =
            apply_scale(&params->axes[request->axes[i]], (float)element_get(&request->scales, i),
                        is_from_pytorch, prepare->error);
    round_scales(params, request);
    return status;
}

static bool axis_changes(const struct resize_axis *axis)
{
    return resize_scale(axis) != 1 || axis->output != axis->input || axis->start != 0 ||
           axis->end != 1;
}

/* Shrinking comes first and growing last, with the innermost axis, which is the slowest to
 * interpolate, where the tensor is smallest. No stage is then larger than both ends. */
static void order_passes(struct resize_params *params)
{
    for (int i = 0; i < params->rank; i++)
        if (params->axes[i].output < params->axes[i].input)
            params->passes[params->pass_count++] = i;
    for (int i = params->rank - 1; i >= 0; i--)
        if (params->axes[i].output >= params->axes[i].input && axis_changes(&params->axes[i]))
            params->passes[params->pass_count++] = i;
}

static int reserve_sources(struct op_prepare *prepare, size_t entries)
{
    struct resize_params *params = prepare->params;
    int status = op_scratch(prepare, entries, sizeof(int64_t), &params->sources);
    return status < 0 ? status
                      : op_scratch(prepare, entries, sizeof(int32_t), &params->row_sources);
}

static int prepare_nearest(struct op_prepare *prepare)
{
    struct resize_params *params = prepare->params;
    size_t entries = 0;
    for (int i = 0; i < params->pass_count; i++) {
        params->axes[params->passes[i]].taps = 1;
        entries += params->axes[params->passes[i]].output;
    }
    prepare->run = resize_nearest_run;
    return reserve_sources(prepare, entries);
}

static int prepare_interpolation(struct op_prepare *prepare)
{
    struct resize_params *params = prepare->params;
    const struct tensor *input = prepare->inputs[0];
    if (input->type == RINGSIDE_BOOL)
        return fail(prepare->error, -EINVAL, "booleans can only be resized with mode nearest");
    size_t entries = 0, count = input->count, largest[2] = {0, 0};
    for (int i = 0; i < params->pass_count; i++) {
        struct resize_axis *axis = &params->axes[params->passes[i]];
        double radius = params->mode == RESIZE_CUBIC ? 2 : 1;
        if (params->antialias && resize_scale(axis) < 1)
            radius /= resize_scale(axis);
        axis->taps = 2 * (int64_t)ceil(radius);
        if ((size_t)(axis->taps * axis->output) > entries)
            entries = axis->taps * axis->output;
        count = count / axis->input * axis->output;
        if (i + 1 < params->pass_count && count > largest[i % 2])
            largest[i % 2] = count;
    }
    prepare->run = resize_interpolating_run;
    size_t size = ringside_type_size(resize_stage_type(input->type));
    int status = reserve_sources(prepare, entries);
    if (status == 0)
        status = op_scratch(prepare, entries, sizeof(double), &params->weights);
    if (status == 0)
        status = op_scratch(prepare, entries, sizeof(float), &params->float_weights);
    for (int i = 0; status == 0 && i < 2; i++)
        status = op_scratch(prepare, largest[i], size, &params->stages[i]);
    return status;
}

static int resize_prepare(struct op_prepare *prepare)
{
    struct resize_params *params = prepare->params;
    struct resize_request request;
    int status = read_modes(prepare->node, params, prepare->error);
    if (status == 0)
        status = read_request(prepare, &request);
    if (status == 0)
        status = resolve_lengths(prepare, &request);
    if (status < 0)
        return status;
    ringside_shape shape = {.rank = params->rank};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = params->axes[i].output;
    order_passes(params);
    if (!params->pass_count || shape_product(&shape, 0, shape.rank) == 0)
        return op_output_view(prepare, 0, &shape, 0);
    status = op_output(prepare, 0, &shape);
    if (status < 0)
        return status;
    return params->mode == RESIZE_NEAREST ? prepare_nearest(prepare)
                                          : prepare_interpolation(prepare);
}

#define RESIZING                                                                                   \
    .outputs = "T", .types = TYPES_ALL, .params_size = sizeof(struct resize_params),               \
    .infer = infer_same_rank, .prepare = resize_prepare

const struct op resize_ops[] = {
    {.name = "Resize",
     .since = 10,
     .version = 10,
     .attributes = "mode:s",
     .inputs = "T F!",
     .variant = SCALES_SECOND,
     RESIZING},
    {.name = "Resize",
     .since = 11,
     .version = 19,
     .attributes = "antialias:i axes:i coordinate_transformation_mode:s cubic_coeff_a:f "
                   "exclude_outside:i extrapolation_value:f keep_aspect_ratio_policy:s mode:s "
                   "nearest_mode:s",
     .inputs = "T U?! F?! L?!",
     .variant = SCALES_OR_SIZES,
     RESIZING},
    {.name = "Upsample",
     .since = 7,
     .version = 7,
     .attributes = "mode:s scales:f",
     .inputs = "T",
     .variant = SCALES_ATTRIBUTE,
     RESIZING},
    {.name = "Upsample",
     .since = 9,
     .version = 10,
     .attributes = "mode:s",
     .inputs = "T F!",
     .variant = SCALES_SECOND,
     RESIZING},
    {0},
};
