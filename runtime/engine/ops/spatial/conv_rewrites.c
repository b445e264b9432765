/* Folds into a convolution the padding before it, and the scales and shifts after it. */
#include "engine/ops/spatial/conv.h"
#include "engine/ops/spatial/layout.h"
#include "engine/ops/spatial/spatial.h"

#include <string.h>

/* Of an amount that is merged; two stay within what a window can have. */
#define PAD_LIMIT (1 << 20)

bool conv_float_filters(const struct node *conv, struct filter_layout *layout)
{
    const struct value *weights = conv->inputs[1];
    return weights->type == RINGSIDE_FLOAT32 && value_elements(weights) &&
           filter_layout_of(layout, conv, &weights->shape, conv->op->variant == CONV_TRANSPOSED,
                            NULL) == 0;
}

static bool is_float_constant(const struct value *value, size_t elements)
{
    return value && value->is_constant && value->type == RINGSIDE_FLOAT32 &&
           value_elements(value) == elements;
}

/* Whether broadcasting gives each channel of a convolution's output one of its elements. */
static bool is_per_channel(const struct value *value, int rank, size_t channels)
{
    int axis = value->shape.rank - rank + 1;
    return is_float_constant(value, channels) && value->shape.rank <= rank &&
           (channels == 1 || (axis >= 0 && (size_t)value->shape.dims[axis] == channels));
}

static bool is_inference_normalization(const struct node *node, size_t channels)
{
    if (!node_is(node, "BatchNormalization") || node_int(node, "training_mode", 0))
        return false;
    for (size_t i = 1; i < node->output_count; i++)
        if (node->outputs[i]->use_count)
            return false;
    for (size_t i = 1; i <= 4; i++)
        if (!is_float_constant(node_input(node, i), channels))
            return false;
    return true;
}

static struct value *flatten(struct node *place, struct value *value)
{
    return insert_reshape(place, value, &(ringside_shape){1, {(int64_t)value_elements(value)}});
}

static struct value *scale_filters(struct node *place, struct value *weights,
                                   const struct filter_layout *layout, struct value *scale)
{
    ringside_shape split = {4, {layout->groups, layout->outputs, layout->inputs, layout->taps}};
    ringside_shape factors = {4, {layout->groups, layout->outputs, 1, 1}};
    if (layout->transposed) {
        split =
            (ringside_shape){4, {layout->groups, layout->inputs, layout->outputs, layout->taps}};
        factors = (ringside_shape){4, {layout->groups, 1, layout->outputs, 1}};
    }
    struct value *scaled = INSERT(place, "Mul", insert_reshape(place, weights, &split),
                                  insert_reshape(place, scale, &factors));
    return insert_reshape(place, scaled, &weights->shape);
}

/* If `user` scales or shifts each channel by constants, changes the weights and the bias, which are
 * operands 1 and 2, to do the same. */
static bool absorb(struct node *user, const struct value *result,
                   const struct filter_layout *layout, struct value **operands)
{
    size_t channels = layout->groups * layout->outputs;
    struct value *bias = operands[2], *scale = NULL, *shift = NULL;
    struct value *other = node_input(user, node_input(user, 0) == result);
    bool per_channel = other && is_per_channel(other, operands[1]->shape.rank, channels);
    if (per_channel && node_is(user, "Add") && !node_attribute(user, "axis")) {
        shift = flatten(user, other);
    } else if (per_channel && node_is(user, "Mul") && !node_attribute(user, "axis")) {
        scale = flatten(user, other);
    } else if (is_inference_normalization(user, channels)) {
        struct value *epsilon =
            graph_literal_float(user->graph, node_float(user, "epsilon", 1e-5f));
        struct value *variance = INSERT(user, "Add", flatten(user, user->inputs[4]), epsilon);
        scale = INSERT(user, "Div", flatten(user, user->inputs[1]), INSERT(user, "Sqrt", variance));
        struct value *mean = flatten(user, user->inputs[3]);
        bias = INSERT(user, "Sub", bias ? bias : graph_literal_float(user->graph, 0), mean);
        shift = flatten(user, user->inputs[2]);
    } else {
        return false;
    }
    if (scale) {
        operands[1] = scale_filters(user, operands[1], layout, scale);
        bias = bias ? INSERT(user, "Mul", bias, scale) : NULL;
    }
    operands[2] = bias && shift ? INSERT(user, "Add", bias, shift) : bias ? bias : shift;
    return true;
}

int conv_absorb_affine(struct node *node, struct error *error)
{
    struct value *operands[] = {node->inputs[0], node->inputs[1], node_input(node, 2)};
    struct filter_layout layout;
    if (!conv_float_filters(node, &layout) || !operands[1]->is_constant ||
        (operands[2] && (operands[2]->shape.rank != 1 ||
                         !is_float_constant(operands[2], layout.groups * layout.outputs))))
        return 0;
    struct node *last = node;
    for (struct node *user; (user = value_sole_user(last->outputs[0])); last = user) {
        if (!absorb(user, last->outputs[0], &layout, operands))
            break;
        int status = model_status(node->graph->model, error);
        if (status == 0)
            status = infer_inserted(user, error);
        if (status < 0)
            return status;
    }
    if (last == node)
        return 0;
    struct node *merged = graph_insert(last, node->type, operands, COUNT_OF(operands), 1);
    node_copy_attributes(merged, node);
    value_replace(last->outputs[0], node_output(merged, 0));
    return 0;
}

/* Adds the Pad's amounts to `pads`, if it only puts zeros around the planes. */
static bool add_padding(const struct node *pad, size_t rank, int64_t *pads)
{
    int64_t read[2 * RINGSIDE_MAX_RANK];
    size_t count;
    const int64_t *amounts = node_input(pad, 1) ? read : node_ints(pad, "pads", &count);
    if (strcmp(node_string(pad, "mode", "constant"), "constant") != 0 || node_input(pad, 3) ||
        (amounts == read && !value_read_ints(pad->inputs[1], read, COUNT_OF(read), &count)) ||
        count != 2 * rank)
        return false;
    for (size_t i = 0; i < count; i++) {
        bool is_spatial = i % rank >= 2;
        if (amounts[i] < 0 || amounts[i] > (is_spatial ? PAD_LIMIT : 0))
            return false;
        if (is_spatial)
            pads[i / rank * (rank - 2) + i % rank - 2] += amounts[i];
    }
    double value = node_float(pad, "value", 0);
    return (!node_input(pad, 2) || value_read_scalar(pad->inputs[2], &value)) && value == 0;
}

int conv_absorb_padding(struct node *node, struct error *error)
{
    (void)error;
    const struct node *pad = value_sole_producer(node->inputs[0], "Pad");
    if (!pad || !conv_has_kernels(node) ||
        strcmp(node_string(node, "auto_pad", "NOTSET"), "NOTSET") != 0)
        return 0;
    size_t rank = node->inputs[1]->shape.rank, count;
    int64_t pads[2 * WINDOW_MAX_RANK] = {0};
    const int64_t *own = node_ints(node, "pads", &count);
    if (count && count != 2 * (rank - 2))
        return 0;
    for (size_t i = 0; i < count; i++)
        if ((pads[i] = own[i]) < 0 || own[i] > PAD_LIMIT)
            return 0;
    if (!add_padding(pad, rank, pads))
        return 0;
    struct value *result =
        INSERT(node, "Conv", pad->inputs[0], node->inputs[1], node_input(node, 2));
    node_copy_attributes(value_producer(result), node);
    node_set_ints(value_producer(result), "pads", pads, 2 * (rank - 2));
    value_replace(node->outputs[0], result);
    return 0;
}
