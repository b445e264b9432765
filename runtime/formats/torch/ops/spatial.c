/* Convolution, pooling and resizing. An entry's variant is its number of spatial axes. */
#include "formats/torch/ops/operator.h"

#include <math.h>
#include <string.h>

#define MAX_SPATIAL 3

/* A setting for each spatial axis, which can be given once for all. */
static ringside_shape per_axis(struct evaluation *evaluation, const struct torch_operands *in,
                               int index, int axes, int64_t fallback)
{
    ringside_shape given = ints_operand(evaluation, in, index), each = {.rank = axes};
    if (given.rank > 1 && given.rank != axes)
        refuse(evaluation, -ENOTSUP, "it has %d settings for %d axes", given.rank, axes);
    for (int i = 0; i < axes; i++)
        each.dims[i] = given.rank ? given.dims[given.rank > 1 ? i : 0] : fallback;
    return each;
}

static void set_list(struct node *node, const char *name, ringside_shape list)
{
    node_set_ints(node, name, list.dims, (size_t)list.rank);
}

static ringside_shape on_both_sides(ringside_shape padding)
{
    memcpy(&padding.dims[padding.rank], padding.dims, (size_t)padding.rank * sizeof *padding.dims);
    padding.rank *= 2;
    return padding;
}

/* The input, with a batch axis if it lacks one. */
static struct value *batched(struct evaluation *evaluation, const struct torch_operands *in,
                             int axes)
{
    struct value *x = value_operand(evaluation, in, 0);
    expect_rank(evaluation, x, axes + 1, axes + 2);
    return x->shape.rank == axes + 2 ? x : emit_unsqueeze(evaluation, x, 0);
}

static struct object *like_input(struct evaluation *evaluation, const struct torch_operands *in,
                                 struct value *y)
{
    bool lacks_batch = value_operand(evaluation, in, 0)->shape.rank < y->shape.rank;
    evaluation->evidence.lacks_batch |= lacks_batch;
    return tensor_create(evaluation, lacks_batch ? emit_squeeze(evaluation, y, 0) : y);
}

/* The places of the operands that differ between the forms of convolution. */
struct convolution_form {
    int dilation;
    int groups;
    int output_padding; /* 0 unless it is transposed */
};

static struct object *convolve(struct evaluation *evaluation, const struct torch_operands *in,
                               struct convolution_form form)
{
    enum { INPUT, WEIGHT, BIAS, STRIDE, PADDING };
    struct value *weight = value_operand(evaluation, in, WEIGHT);
    expect_rank(evaluation, weight, 3, 2 + MAX_SPATIAL);
    int axes = weight->shape.rank - 2;
    struct value *inputs[] = {batched(evaluation, in, axes), weight,
                              optional_operand(evaluation, in, BIAS)};
    ringside_shape dilations = per_axis(evaluation, in, form.dilation, axes, 1);
    bool is_named = in->items[PADDING] && in->items[PADDING]->kind == OBJECT_STRING;
    ringside_shape pads = is_named ? (ringside_shape){.rank = 2 * axes}
                                   : on_both_sides(per_axis(evaluation, in, PADDING, axes, 0));
    for (int i = 0; is_named && strcmp(in->items[PADDING]->text, "same") == 0 && i < axes; i++) {
        uint64_t total = (uint64_t)dilations.dims[i] * (uint64_t)(weight->shape.dims[2 + i] - 1);
        pads.dims[i] = (int64_t)(total / 2);
        pads.dims[axes + i] = (int64_t)(total - total / 2);
    }
    struct node *node =
        emit_node(evaluation, form.output_padding ? "ConvTranspose" : "Conv", inputs, 3, 1);
    set_list(node, "strides", per_axis(evaluation, in, STRIDE, axes, 1));
    set_list(node, "dilations", dilations);
    set_list(node, "pads", pads);
    if (form.output_padding)
        set_list(node, "output_padding", per_axis(evaluation, in, form.output_padding, axes, 0));
    int64_t groups = int_operand(evaluation, in, form.groups, 1);
    if (!form.output_padding && groups > 0 && groups <= INT32_MAX &&
        inputs[0]->shape.dims[1] / groups != weight->shape.dims[1] &&
        weight->shape.dims[1] <= INT32_MAX)
        note_clue(evaluation, inputs[0]->shape.dims[1], weight->shape.dims[1] * groups);
    return like_input(evaluation, in, finish_with(evaluation, node, "group", groups));
}

static struct object *convolution(struct evaluation *evaluation, const struct torch_operands *in)
{
    return convolve(evaluation, in, (struct convolution_form){.dilation = 5, .groups = 6});
}

static struct object *transposed_convolution(struct evaluation *evaluation,
                                             const struct torch_operands *in)
{
    return convolve(evaluation, in,
                    (struct convolution_form){.output_padding = 5, .groups = 6, .dilation = 7});
}

static struct object *traced_convolution(struct evaluation *evaluation,
                                         const struct torch_operands *in)
{
    bool is_transposed = int_operand(evaluation, in, 6, false);
    return convolve(evaluation, in,
                    (struct convolution_form){
                        .dilation = 5, .output_padding = is_transposed ? 7 : 0, .groups = 8});
}

static struct object *pool(struct evaluation *evaluation, const struct torch_operands *in)
{
    enum { INPUT, KERNEL, STRIDE, PADDING };
    int axes = in->entry->variant;
    bool is_max = strcmp(in->entry->type, "MaxPool") == 0;
    ringside_shape kernel = per_axis(evaluation, in, KERNEL, axes, 1);
    bool has_stride = ints_operand(evaluation, in, STRIDE).rank > 0;
    if (!is_max && in->items[6])
        refuse(evaluation, -ENOTSUP, "divisor_override is not supported");
    struct node *node = NODE(evaluation, in->entry->type, batched(evaluation, in, axes));
    set_list(node, "kernel_shape", kernel);
    set_list(node, "strides", has_stride ? per_axis(evaluation, in, STRIDE, axes, 1) : kernel);
    set_list(node, "pads", on_both_sides(per_axis(evaluation, in, PADDING, axes, 0)));
    if (is_max)
        set_list(node, "dilations", per_axis(evaluation, in, 4, axes, 1));
    else
        node_set_int(node, "count_include_pad", int_operand(evaluation, in, 5, true));
    bool rounds_up = int_operand(evaluation, in, is_max ? 5 : 4, false);
    return like_input(evaluation, in, finish_with(evaluation, node, "ceil_mode", rounds_up));
}

/* Bin i of `bins` runs from floor(i * size / bins) to ceil((i + 1) * size / bins). */
static struct value *emit_bins(struct evaluation *evaluation, const char *type, struct value *x,
                               int64_t axis, int64_t bins)
{
    int64_t size = x->shape.dims[axis];
    if (bins < 1 || bins > INT32_MAX || size > INT32_MAX)
        refuse(evaluation, -EINVAL, "it cannot make %lld bins", (long long)bins);
    struct value **parts = scope_allocate(&evaluation->scope, (size_t)bins, sizeof *parts);
    for (int64_t i = 0; i < bins; i++) {
        struct value *bin = emit_slice(evaluation, x, (int)axis, i * size / bins,
                                       ((i + 1) * size + bins - 1) / bins, 1);
        parts[i] = emit_reduce(evaluation, type, bin, &axis, 1, true);
    }
    return emit_concat(evaluation, parts, (size_t)bins, (int)axis);
}

/* The maximum comes with its places, which are left out: using them is refused. */
static struct object *adaptive_pool(struct evaluation *evaluation, const struct torch_operands *in)
{
    int axes = in->entry->variant;
    struct value *x = batched(evaluation, in, axes);
    ringside_shape bins = per_axis(evaluation, in, 1, axes, 1);
    for (int i = axes; i-- > 0;)
        x = emit_bins(evaluation, in->entry->type, x, 2 + i, bins.dims[i]);
    struct object *result = like_input(evaluation, in, x);
    if (strcmp(in->entry->type, "ReduceMax") != 0)
        return result;
    struct object *pair = object_create(&evaluation->scope, OBJECT_TUPLE);
    object_append(&evaluation->scope, pair, result);
    object_append(&evaluation->scope, pair,
                  object_text(&evaluation->scope, OBJECT_NAME, "indices"));
    return pair;
}

/* With sizes or with factors. Linear forms have align_corners between the two. */
static struct object *upsample(struct evaluation *evaluation, const struct torch_operands *in)
{
    int axes = in->entry->variant;
    bool is_linear = strcmp(in->entry->type, "linear") == 0;
    struct value *x = value_operand(evaluation, in, 0), *scales = NULL, *sizes = NULL;
    expect_rank(evaluation, x, axes + 2, axes + 2);
    if (in->items[1] && in->items[2 + is_linear])
        refuse(evaluation, -ENOTSUP, "both sizes and factors are not supported");
    if (in->items[1]) {
        ringside_shape shape = x->shape, given = per_axis(evaluation, in, 1, axes, 1);
        memcpy(&shape.dims[2], given.dims, (size_t)axes * sizeof *given.dims);
        sizes = emit_ints(evaluation, shape.dims, (size_t)shape.rank);
    } else {
        const struct object *list = list_operand(evaluation, in, 2 + is_linear);
        float factors[2 + MAX_SPATIAL] = {1, 1};
        for (size_t i = 0; i < list->count && i < (size_t)axes; i++)
            factors[2 + i] =
                (float)object_real(known_number(evaluation, list->items[i], "a factor"));
        scales = graph_literal(x->graph, RINGSIDE_FLOAT32, SHAPE(x->shape.rank), factors);
    }
    const char *coordinates = !is_linear                              ? "asymmetric"
                              : int_operand(evaluation, in, 2, false) ? "align_corners"
                                                                      : "half_pixel";
    x->graph->model->is_from_pytorch = true;
    struct node *node = NODE(evaluation, "Resize", x, NULL, scales, sizes);
    node_set_string(node, "mode", in->entry->type);
    node_set_string(node, "coordinate_transformation_mode", coordinates);
    node_set_string(node, "nearest_mode", "floor");
    return tensor_create(evaluation, finish(evaluation, node));
}

#define CONVOLUTION "input weight bias stride padding "
#define MAX_POOL "self kernel stride padding dilation ceil_mode"
#define AVERAGE_POOL "self kernel stride padding ceil_mode count_include_pad divisor"

/* clang-format off */
const struct torch_operator spatial_operators[] = {
    {"conv1d conv2d conv3d _convolution_mode", CONVOLUTION "dilation groups", convolution,
     ANY_SIZE, NULL, 0},
    {"conv_transpose1d conv_transpose2d conv_transpose3d",
     CONVOLUTION "output_padding groups dilation", transposed_convolution, ANY_SIZE, NULL, 0},
    {"_convolution convolution", CONVOLUTION "dilation transposed output_padding groups",
     traced_convolution, ANY_SIZE | VARIADIC, NULL, 0},
    {"max_pool1d",          MAX_POOL,     pool,          ANY_SIZE, "MaxPool", 1},
    {"max_pool2d",          MAX_POOL,     pool,          ANY_SIZE, "MaxPool", 2},
    {"max_pool3d",          MAX_POOL,     pool,          ANY_SIZE, "MaxPool", 3},
    {"avg_pool1d",          AVERAGE_POOL, pool,          ANY_SIZE, "AveragePool", 1},
    {"avg_pool2d",          AVERAGE_POOL, pool,          ANY_SIZE, "AveragePool", 2},
    {"avg_pool3d",          AVERAGE_POOL, pool,          ANY_SIZE, "AveragePool", 3},
    {"adaptive_avg_pool1d", "self size",  adaptive_pool, 0,        "ReduceMean", 1},
    {"adaptive_avg_pool2d", "self size",  adaptive_pool, 0,        "ReduceMean", 2},
    {"adaptive_avg_pool3d", "self size",  adaptive_pool, 0,        "ReduceMean", 3},
    {"adaptive_max_pool1d", "self size",  adaptive_pool, 0,        "ReduceMax", 1},
    {"adaptive_max_pool2d", "self size",  adaptive_pool, 0,        "ReduceMax", 2},
    {"upsample_nearest1d",  "self size factors",       upsample, 0, "nearest", 1},
    {"upsample_nearest2d",  "self size factors",       upsample, 0, "nearest", 2},
    {"upsample_linear1d",   "self size align factors", upsample, 0, "linear", 1},
    {"upsample_bilinear2d", "self size align factors", upsample, 0, "linear", 2},
    {0},
};
/* clang-format on */
