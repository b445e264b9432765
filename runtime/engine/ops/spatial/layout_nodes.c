/* How the nodes between convolutions run with the channels last. Most are the same operator, along
 * other axes. */
#include "engine/ops/elementwise/elementwise.h"
#include "engine/ops/movement/movement.h"
#include "engine/ops/spatial/layout.h"
#include "engine/ops/spatial/spatial.h"

#include <string.h>

/* The pooling kernel tries every tap at every pixel, so a window of mostly padding would be slow.
 */
#define POOL_TAP_LIMIT 32

/* A bound for the copy of a Concat's inputs. */
#define MAX_INPUTS 64

/* How many nodes back a reduction looks for a convolution. */
#define MAX_DISTANCE 16

#define INTEGER_TRANSPOSITION_SHARE 0.9

enum treatment {
    UNSUPPORTED,
    ELEMENTWISE,
    ONE_AXIS,    /* it has the attribute `axis` */
    LISTED_AXES, /* it has `axes`, as an attribute or as the input `axes_input` */
    UNIT_AXES,   /* likewise, and it adds or removes spatial ones */
    RESIZE,
    PAD,
    POOL,
    GLOBAL_POOL,
    INTEGER_CONV,
};

struct rule {
    const char *type;
    enum treatment treatment;
    const char *replacement; /* NULL for the same operator */
    size_t axes_input;
};

static const struct rule rules[] = {
    {"Ahead", ELEMENTWISE, NULL, 0},
    {"AveragePool", POOL, "ChannelsLastAveragePool", 0},
    {"Concat", ONE_AXIS, NULL, 0},
    {"GlobalAveragePool", GLOBAL_POOL, "ReduceMean", 0},
    {"GlobalMaxPool", GLOBAL_POOL, "ReduceMax", 0},
    {"IntegerConv", INTEGER_CONV, "ChannelsLastIntegerConv", 0},
    {"KeepRows", ONE_AXIS, NULL, 0},
    {"MaxPool", POOL, "ChannelsLastMaxPool", 0},
    {"Pad", PAD, NULL, 0},
    {"ReduceMax", LISTED_AXES, NULL, 1},
    {"ReduceMean", LISTED_AXES, NULL, 1},
    {"ReduceMin", LISTED_AXES, NULL, 1},
    {"ReduceSum", LISTED_AXES, NULL, 1},
    {"Resize", RESIZE, NULL, 0},
    {"Slice", LISTED_AXES, NULL, 3},
    {"Split", ONE_AXIS, NULL, 0},
    {"Squeeze", UNIT_AXES, NULL, 1},
    {"Unsqueeze", UNIT_AXES, NULL, 1},
    {"Upsample", RESIZE, NULL, 0},
};

static struct rule rule_of(const struct node *node)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (node_is(node, rules[i].type))
            return rules[i];
    return (struct rule){.treatment = elementwise_can_chain(node) ? ELEMENTWISE : UNSUPPORTED};
}

struct list {
    size_t count;
    int64_t values[2 * RINGSIDE_MAX_RANK];
};

/* An attribute, or else a constant input. False if there is neither. */
static bool read_list(const struct node *node, const char *name, size_t input, struct list *list)
{
    const int64_t *values = node_ints(node, name, &list->count);
    if (!values)
        return input &&
               value_read_ints(node_input(node, input), list->values, COUNT_OF(list->values),
                               &list->count) &&
               list->count;
    if (list->count > COUNT_OF(list->values))
        return false;
    memcpy(list->values, values, list->count * sizeof *values);
    return list->count;
}

static int64_t moved_axis(int64_t axis, int rank)
{
    axis = axis < 0 ? axis + rank : axis;
    return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}

/* Of the larger of its input and its output. */
static int rank_of(const struct node *node)
{
    int input = node->inputs[0]->shape.rank, output = node->outputs[0]->shape.rank;
    return input > output ? input : output;
}

static bool read_sliced_axes(const struct node *slice, struct list *list)
{
    struct axis_list axes;
    unsigned sliced;
    if (read_slice_axes(&(struct shape_query){.node = slice}, &axes, &sliced) < 0)
        return false;
    list->count = axes.count;
    memcpy(list->values, axes.values, axes.count * sizeof *axes.values);
    return list->count;
}

/* The axes that it names, as they are numbered with the channels last. False if they are not known
 * or not valid. */
static bool read_moved_axes(const struct node *node, const struct rule *rule, struct list *axes)
{
    int rank = rank_of(node);
    if (rule->treatment == ONE_AXIS) {
        *axes = (struct list){1, {node_int(node, "axis", node_is(node, "Concat"))}};
    } else if (rule->treatment == GLOBAL_POOL) {
        *axes = (struct list){rank - 2, {2, 3}};
    } else if (rule->treatment == RESIZE && !node_attribute(node, "axes")) {
        *axes = (struct list){rank, {0, 1, 2, 3}};
    } else if (node_is(node, "Slice")) {
        if (!read_sliced_axes(node, axes))
            return false;
    } else if (!read_list(node, "axes", rule->axes_input, axes)) {
        return false;
    }
    for (size_t i = 0; i < axes->count; i++) {
        if (axes->values[i] < -rank || axes->values[i] >= rank)
            return false;
        axes->values[i] = moved_axis(axes->values[i], rank);
        if (rule->treatment == UNIT_AXES && (axes->values[i] == 0 || axes->values[i] == rank - 1))
            return false;
    }
    return true;
}

static bool read_moved_pads(const struct node *node, struct list *moved)
{
    int rank = rank_of(node);
    struct list pads;
    if (node_input(node, 3) || !read_list(node, "pads", 1, &pads) || pads.count != 2 * (size_t)rank)
        return false;
    moved->count = pads.count;
    for (int i = 0; i < 2 * rank; i++)
        moved->values[i / rank * rank + moved_axis(i % rank, rank)] = pads.values[i];
    return true;
}

/* 0 if it has too many. */
static double pool_taps(const struct node *node)
{
    struct list kernel;
    double taps = read_list(node, "kernel_shape", 0, &kernel);
    for (size_t i = 0; taps && i < kernel.count; i++)
        taps *= kernel.values[i] > 0 && kernel.values[i] <= POOL_TAP_LIMIT
                    ? (double)kernel.values[i]
                    : 0;
    return taps;
}

/* Only casts and integer convolutions have images of other types. */
static bool is_image(const struct value *value, const struct node *node)
{
    bool takes_integers = node_is(node, "IntegerConv") ||
                          (node_is(node, "Cast") && ringside_type_size(value->type) == 1);
    return (value->type == RINGSIDE_FLOAT32 || takes_integers) &&
           (value->shape.rank == 3 || value->shape.rank == 4);
}

static bool has_image_results(const struct node *node, const struct rule *rule)
{
    for (size_t i = 0; i < node->output_count; i++)
        if (rule->treatment == POOL && i ? node->outputs[i]->use_count
                                         : !is_image(node->outputs[i], node))
            return false;
    return rule->treatment == UNIT_AXES || rule->treatment == ELEMENTWISE ||
           node->inputs[0]->shape.rank == node->outputs[0]->shape.rank;
}

size_t node_image_inputs(const struct node *node)
{
    struct rule rule = rule_of(node);
    if (rule.treatment == UNSUPPORTED || node->failure || node->outputs[0]->is_constant ||
        node->input_count > MAX_INPUTS || !has_image_results(node, &rule))
        return 0;
    size_t count = rule.treatment == ELEMENTWISE || node_is(node, "Concat") ? node->input_count : 1;
    for (size_t i = 0; i < count; i++) {
        const struct value *input = node->inputs[i];
        if (rule.treatment == ELEMENTWISE
                ? input && (input->shape.rank < 0 || input->shape.rank > rank_of(node))
                : !is_image(input, node) || input->shape.rank != node->inputs[0]->shape.rank)
            return 0;
    }
    struct list list;
    if (rule.treatment == POOL)
        return pool_taps(node) > 0;
    if (rule.treatment == INTEGER_CONV)
        return 1;
    if (rule.treatment == PAD)
        return read_moved_pads(node, &list);
    return rule.treatment == ELEMENTWISE || read_moved_axes(node, &rule, &list) ? count : 0;
}

/* A planar one transposes its input and its result itself, for no more than a Transpose takes. */
static double integer_conv_gain(const struct node *node)
{
    double gain = 0;
    for (int side = 0; side < 2; side++) {
        ringside_shape shape = typical_shape(side ? node->outputs[0] : node->inputs[0]);
        double elements = 1;
        for (int i = 0; i < shape.rank; i++)
            elements *= (double)shape.dims[i];
        gain += INTEGER_TRANSPOSITION_SHARE * transposition_cost(elements);
    }
    return gain;
}

/* Pooling is like a depthwise convolution, and a planar Resize moves floats one by one. */
double node_gain(const struct node *node)
{
    enum treatment treatment = rule_of(node).treatment;
    if (treatment == INTEGER_CONV)
        return integer_conv_gain(node);
    if (treatment != POOL && treatment != RESIZE)
        return 0;
    ringside_shape shape = typical_shape(node->outputs[0]);
    double pixels = (double)shape.dims[2] * (double)(shape.rank == 4 ? shape.dims[3] : 1);
    double taps = treatment == POOL ? pool_taps(node) : 1;
    return (double)shape.dims[0] * channelwise_gain(pixels, (double)shape.dims[1], taps);
}

static bool takes_axes_as_input(const struct node *node, const struct rule *rule)
{
    return rule->axes_input && node_input(node, 1);
}

static struct node *insert_moved(struct node *node, const struct rule *rule, size_t images)
{
    struct value *inputs[MAX_INPUTS] = {0};
    for (size_t i = 0; i < node->input_count; i++) {
        struct value *input = node->inputs[i];
        bool is_scalar = rule->treatment == ELEMENTWISE && (!input || value_elements(input) == 1);
        int rank = rule->treatment == ELEMENTWISE ? rank_of(node) : node->inputs[0]->shape.rank;
        inputs[i] = i < images && !is_scalar     ? insert_channels_last(node, input, rank)
                    : i == rule->axes_input && i ? NULL
                                                 : input;
    }
    size_t count = node->input_count;
    if (takes_axes_as_input(node, rule) && count <= rule->axes_input)
        count = rule->axes_input + 1;
    struct node *moved =
        graph_insert(node, rule->replacement ? rule->replacement : node->type, inputs, count,
                     rule->treatment == POOL ? 1 : node->output_count);
    node_copy_attributes(moved, node);
    if (moved && !rule->replacement) {
        moved->op = node->op;
        moved->opset = node->opset;
    }
    return moved;
}

void node_move_channels_last(struct node *node)
{
    struct rule rule = rule_of(node);
    size_t images = node_image_inputs(node);
    struct node *moved = images ? insert_moved(node, &rule, images) : NULL;
    if (!moved)
        return;
    struct list list;
    if (rule.treatment == PAD && read_moved_pads(node, &list)) {
        if (node_input(node, 1))
            node_set_input(moved, 1, graph_literal_ints(node->graph, list.values, list.count));
        else
            node_set_ints(moved, "pads", list.values, list.count);
    } else if (rule.treatment != ELEMENTWISE && rule.treatment != POOL &&
               rule.treatment != INTEGER_CONV && read_moved_axes(node, &rule, &list)) {
        const char *name = rule.treatment == ONE_AXIS ? "axis" : "axes";
        if (takes_axes_as_input(node, &rule))
            node_set_input(moved, rule.axes_input,
                           graph_literal_ints(node->graph, list.values, list.count));
        else
            node_set_ints(moved, name, list.values, list.count);
    }
    for (size_t i = 0; i < moved->output_count; i++)
        replace_with_channels_last(node, node->outputs[i], moved->outputs[i]);
}

static bool follows_convolution(const struct value *image)
{
    for (int i = 0; i < MAX_DISTANCE && image->producer; i++) {
        if (node_is(image->producer, "Conv"))
            return true;
        if (rule_of(image->producer).treatment == UNSUPPORTED)
            return false;
        image = image->producer->inputs[0];
    }
    return false;
}

int keep_reduced_axes(struct node *node, struct error *error)
{
    (void)error;
    struct value *image = node->inputs[0];
    struct list axes;
    if (node_int(node, "keepdims", 1) || !is_image(image, node) || !follows_convolution(image) ||
        !read_list(node, "axes", 1, &axes))
        return 0;
    for (size_t i = 0; i < axes.count; i++)
        if (axes.values[i] + (axes.values[i] < 0 ? image->shape.rank : 0) < 2)
            return 0;
    struct value *listed = graph_literal_ints(node->graph, axes.values, axes.count);
    struct value *kept = INSERT(node, node->type, image, listed);
    value_replace(node->outputs[0], INSERT(node, "Squeeze", kept, listed));
    return 0;
}
