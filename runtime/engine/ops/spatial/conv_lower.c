/* Lowers a convolution to the kernels, and fuses into it what follows. */
#include "engine/ops/dense/activation_node.h"
#include "engine/ops/spatial/conv.h"
#include "engine/ops/spatial/layout.h"
#include "engine/ops/spatial/spatial.h"

#include <string.h>

/* Planning a transposed convolution visits each phase of its strides. */
#define PHASE_LIMIT 256

/* With the channels last, the padded copy of an input has all that the strides skip. */
#define STRIDE_LIMIT 32

/* The kernel can gather a pixel from this many planes, or from an image that fits L1. */
#define FEW_PLANES 8
#define SMALL_IMAGE 4096

static bool has_strides_within(const struct node *conv, int64_t limit)
{
    size_t count;
    const int64_t *strides = node_ints(conv, "strides", &count);
    for (size_t i = 0; i < count; i++)
        if (strides[i] > limit)
            return false;
    return true;
}

bool conv_has_kernels(const struct node *node)
{
    struct filter_layout layout;
    if (!(node_is(node, "Conv") || node_is(node, "ConvTranspose")) || node->failure ||
        node->outputs[0]->is_constant || !conv_float_filters(node, &layout))
        return false;
    int rank = node->inputs[1]->shape.rank;
    return rank <= 4 &&
           (!layout.transposed ||
            has_strides_within(node, rank == 3 ? PHASE_LIMIT * PHASE_LIMIT : PHASE_LIMIT));
}

/* What it would do to an image of a typical size. A transposed one is its first phase. */
static bool describe_typical(const struct node *conv, enum convolution_layout layout,
                             struct convolution *convolution, double *repeats)
{
    ringside_shape input = typical_shape(conv->inputs[0]);
    struct conv_geometry geometry;
    if (input.rank < 3)
        return false;
    input.dims[1] = conv->inputs[0]->shape.dims[1];
    if (conv_resolve(&geometry, conv, &input, &conv->inputs[1]->shape, NULL) < 0 ||
        !geometry.window.output_size || !geometry.window.input_size)
        return false;
    *convolution = conv_describe(&geometry, layout);
    *repeats = (double)input.dims[0];
    if (geometry.layout.transposed) {
        *repeats *= (double)(convolution->rows.stride * convolution->columns.stride);
        convolution->rows = axis_phase(&convolution->rows, 0);
        convolution->columns = axis_phase(&convolution->columns, 0);
    } else if (conv->inputs[1]->is_constant && !node_int(conv, CONV_EXACT, 0)) {
        convolution->winograd = winograd_choice(convolution);
    }
    return true;
}

bool conv_estimate(const struct node *conv, struct conv_estimate *estimate)
{
    struct convolution planar, last;
    double repeats;
    if (!has_strides_within(conv, STRIDE_LIMIT) ||
        !describe_typical(conv, LAYOUT_PLANAR, &planar, &repeats) ||
        !describe_typical(conv, LAYOUT_CHANNELS_LAST, &last, &repeats))
        return false;
    double planes = (double)(last.groups * last.inputs);
    double pixels = (double)last.rows.input * (double)last.columns.input;
    estimate->gain = repeats * (convolution_cost(&planar) - convolution_cost(&last));
    estimate->reads_planar =
        !is_depthwise(last.inputs, last.outputs) && !last.winograd &&
        (planes <= FEW_PLANES || (conv->is_static && planes * pixels <= SMALL_IMAGE));
    return true;
}

static struct value *insert_packed(struct node *conv, const struct filter_layout *layout)
{
    struct value *packed = INSERT(conv, "PackFilters", conv->inputs[1]);
    node_set_int(value_producer(packed), "group", (int64_t)layout->groups);
    node_set_int(value_producer(packed), "transposed", layout->transposed);
    return packed;
}

static struct value *insert_filters(struct node *conv, const struct filter_layout *filters,
                                    enum convolution_layout layout)
{
    if (!is_depthwise(filters->inputs, filters->outputs))
        return insert_packed(conv, filters);
    if (layout == LAYOUT_PLANAR)
        return conv->inputs[1];
    ringside_shape matrix = {2, {filters->groups, filters->taps}};
    return insert_transpose(conv, insert_reshape(conv, conv->inputs[1], &matrix), (int64_t[]){1, 0},
                            2);
}

/* NULL unless they are likely to be used. */
static struct value *insert_winograd_filters(struct node *conv, const struct filter_layout *filters,
                                             enum convolution_layout layout)
{
    struct convolution typical;
    double repeats;
    if (!describe_typical(conv, layout, &typical, &repeats) || !typical.winograd)
        return NULL;
    struct value *packed = insert_packed(conv, filters);
    node_set_int(value_producer(packed), "winograd", typical.winograd);
    node_set_int(value_producer(packed), "width", winograd_width(&typical));
    return packed;
}

static void insert_padding_terms(struct node *conv, const struct filter_layout *filters,
                                 struct value **inputs)
{
    ringside_shape shape = {3,
                            {filters->groups * filters->outputs, filters->inputs, filters->taps}};
    struct value *terms = INSERT(conv, "Mul", insert_reshape(conv, conv->inputs[1], &shape),
                                 graph_literal_float(conv->graph, 0));
    terms = INSERT(conv, "ReduceSum", terms, graph_literal_ints(conv->graph, &(int64_t){1}, 1));
    inputs[CONV_PADDING_TERMS] = terms;
    inputs[CONV_CORRECTION] = INSERT(conv, "ReduceL1", terms);
}

void conv_lower(struct node *conv, enum convolution_layout layout)
{
    static const char *const types[2][2] = {{"DirectConv", "DirectConvTranspose"},
                                            {"ChannelsLastConv", "ChannelsLastConvTranspose"}};
    struct filter_layout filters;
    if (!conv_float_filters(conv, &filters))
        return;
    const ringside_shape *weights = &conv->inputs[1]->shape;
    struct value *inputs[CONV_INPUTS] = {conv->inputs[0], [CONV_BIAS] = node_input(conv, 2)};
    if (layout == LAYOUT_CHANNELS_LAST)
        inputs[CONV_IMAGE] = insert_channels_last(conv, conv->inputs[0], weights->rank);
    inputs[CONV_FILTERS] = insert_filters(conv, &filters, layout);
    inputs[CONV_WINOGRAD] = insert_winograd_filters(conv, &filters, layout);
    if (node_int(conv, CONV_PADS_WITH_ZEROS, 0))
        insert_padding_terms(conv, &filters, inputs);
    struct node *lowered = graph_insert(conv, types[layout != LAYOUT_PLANAR][filters.transposed],
                                        inputs, CONV_INPUTS, 1);
    node_copy_attributes(lowered, conv);
    node_set_ints(lowered, "filters", weights->dims, weights->rank);
    node_set_int(lowered, "layout", layout);
    if (inputs[CONV_WINOGRAD])
        node_set_int(lowered, "winograd", node_int(inputs[CONV_WINOGRAD]->producer, "winograd", 0));
    node_set_bytes(lowered, "activation", &(struct activation){0}, sizeof(struct activation));
    if (layout == LAYOUT_PLANAR)
        value_replace(conv->outputs[0], node_output(lowered, 0));
    else
        replace_with_channels_last(conv, conv->outputs[0], node_output(lowered, 0));
}

/* What `user` adds to `result`, if the convolution's kernel can do that. */
static struct value *residual_of(const struct node *conv, const struct value *result,
                                 const struct node *user)
{
    if (!node_is(user, "Add") || !node_is(conv, "ChannelsLastConv") ||
        conv->inputs[CONV_FILTERS]->shape.rank == 2 /* depthwise */)
        return NULL;
    struct value *other = user->inputs[user->inputs[0] == result];
    return value_is_static(other) && shape_equal(&other->shape, &result->shape) ? other : NULL;
}

int conv_absorb_followers(struct node *node, struct error *error)
{
    (void)error;
    if (node->op->infer != conv_infer || !node->op->domain)
        return 0;
    struct value *inputs[CONV_INPUTS];
    memcpy(inputs, node->inputs, sizeof inputs);
    int64_t multiplying;
    struct node *last = conv_take_leftovers(node, inputs, &multiplying);
    struct node *user = value_sole_user(last->outputs[0]);
    if ((inputs[CONV_ADDEND] = residual_of(node, last->outputs[0], user))) {
        last = user;
        user = value_sole_user(last->outputs[0]);
    }
    struct activation activation;
    bool activates =
        user && user->inputs[0] == last->outputs[0] && activation_of_node(user, &activation);
    last = activates ? user : last;
    if (last == node)
        return 0;
    struct node *fused = graph_insert(last, node->type, inputs, CONV_INPUTS, 1);
    node_copy_attributes(fused, node);
    node_set_int(fused, "multiplying", multiplying);
    if (fused)
        fused->name = node->name;
    if (activates)
        node_set_bytes(fused, "activation", &activation, sizeof activation);
    value_replace(last->outputs[0], node_output(fused, 0));
    return 0;
}
