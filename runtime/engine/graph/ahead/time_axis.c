/* Follows the axes of an input to a node that shows which one is time. Shapes can still be dynamic,
 * so the rules of cut.c do not apply yet. */
#include "engine/graph/ahead/ahead.h"
#include "engine/graph/ahead/recurrent.h"
#include "engine/ops/dense/einsum_equation.h"
#include "engine/ops/op.h"

/* Bounds the search for a recurrent layer, and so its depth. */
#define MAX_SEARCHED_USES 256

static int own_axis(const struct node *node, int64_t fallback)
{
    int64_t axis = node_int(node, "axis", fallback);
    return (int)(axis < 0 ? axis + node->inputs[0]->shape.rank : axis);
}

static int axis_after_transpose(const struct node *node, int axis)
{
    size_t count;
    const int64_t *order = node_ints(node, "perm", &count);
    for (size_t i = 0; i < count; i++)
        if (order[i] == axis)
            return (int)i;
    return order ? NO_TIME_AXIS : node->inputs[0]->shape.rank - 1 - axis;
}

static int axis_after_reshape(const struct node *node, int axis)
{
    const ringside_shape *from = &node->inputs[0]->shape;
    const ringside_shape *to = &node->outputs[0]->shape;
    for (int i = 0; node->is_static && i < to->rank; i++)
        if (to->dims[i] == from->dims[axis] &&
            shape_product(to, 0, i) == shape_product(from, 0, axis))
            return i;
    bool is_flattened = node->is_static && to->rank > 0 && from->dims[axis] > 1 &&
                        shape_product(from, 0, axis) == 1 &&
                        shape_product(to, 0, to->rank - 1) == 1;
    return is_flattened ? to->rank - 1 : NO_TIME_AXIS;
}

static int axis_after_einsum(const struct node *node, size_t index, int axis)
{
    struct einsum_equation equation;
    if (!einsum_resolve_node(node, &equation))
        return NO_TIME_AXIS;
    for (int i = 0; i < equation.result.rank; i++)
        if (equation.result.labels[i] == equation.operands[index].labels[axis])
            return i;
    return NO_TIME_AXIS;
}

static bool is_convolution(const struct node *node)
{
    return node_is(node, "Conv") || node_is(node, "IntegerConv");
}

static bool keeps_rows_of_first_input(const struct node *node, int axis)
{
    if (node_is_quantizer(node))
        return true;
    if (node_is(node, "MatMul") || node_is(node, "IntegerProduct"))
        return node->inputs[1]->shape.rank == 2 && axis < node->inputs[0]->shape.rank - 1;
    if (node_is(node, "Gemm"))
        return axis < node->inputs[0]->shape.rank - 1 && !node_int(node, "transA", 0);
    if (node_is(node, "LayerNormalization") || node_is(node, "RMSNormalization"))
        return axis < own_axis(node, -1);
    if (is_convolution(node))
        return axis == 2 && node->inputs[0]->shape.rank == 3;
    if (node_is(node, "Gather"))
        return axis < own_axis(node, 0);
    return node_is(node, "BatchNormalization") && axis != 1 && !node_int(node, "training_mode", 0);
}

/* The axis of output 0 that the rows along that axis of an input become, or NO_TIME_AXIS. */
static int row_axis_after(const struct node *node, size_t index, int axis)
{
    if (!node->op || node->failure || !node->output_count)
        return NO_TIME_AXIS;
    int added = node->outputs[0]->shape.rank - node->inputs[index]->shape.rank;
    if (node_is_elementwise(node))
        return added >= 0 ? axis + added : NO_TIME_AXIS;
    if (node_is(node, "Concat"))
        return own_axis(node, 0) != axis ? axis : NO_TIME_AXIS;
    if (node_is(node, "Gather") && index == 1)
        return node_int(node, "axis", 0) == 0 ? axis : NO_TIME_AXIS;
    if (node_is(node, "Einsum"))
        return axis_after_einsum(node, index, axis);
    if (index != 0)
        return NO_TIME_AXIS;
    if (node_is(node, "Transpose"))
        return axis_after_transpose(node, axis);
    if (node->op->flags & OP_VIEW)
        return axis_after_reshape(node, axis);
    return keeps_rows_of_first_input(node, axis) ? axis : NO_TIME_AXIS;
}

/* Over one axis, padded in front by all that its filters reach back. */
static bool is_causal_convolution(const struct node *node)
{
    if (!is_convolution(node) || node->inputs[1]->shape.rank != 3)
        return false;
    size_t count;
    const int64_t *pads = node_ints(node, "pads", &count);
    int64_t taps = node->inputs[1]->shape.dims[2], dilation = node_int(node, "dilations", 1);
    return count == 2 && taps > 1 && dilation > 0 && pads[0] / dilation == taps - 1;
}

static bool steps_along(const struct node *node, int axis)
{
    return node_is_recurrent(node) ? axis == recurrent_time_axis(node)
                                   : axis == 2 && is_causal_convolution(node);
}

static bool search(const struct value *value, int axis, int *budget)
{
    for (const struct use *use = value->uses; use && (*budget)-- > 0; use = use->next) {
        const struct node *node = use->node;
        if (use->index == 0 && steps_along(node, axis))
            return true;
        int next = row_axis_after(node, use->index, axis);
        if (next != NO_TIME_AXIS && next < node->outputs[0]->shape.rank &&
            search(node->outputs[0], next, budget))
            return true;
    }
    return false;
}

int find_time_axis(const struct value *input)
{
    for (int axis = 0; axis < input->shape.rank; axis++)
        if (search(input, axis, &(int){MAX_SEARCHED_USES}))
            return axis;
    return NO_TIME_AXIS;
}
