#include "engine/ops/dense/strided_view.h"

#include "engine/ops/movement/movement.h"
#include "engine/ops/op.h"

struct strided_view view_of_shape(const ringside_shape *shape)
{
    struct strided_view view = {.shape = *shape};
    for (int axis = 0; axis < view.shape.rank; axis++)
        if (view.shape.dims[axis] != 1)
            view.strides[axis] = shape_product(&view.shape, axis + 1, view.shape.rank);
    return view;
}

struct strided_view view_of_value(struct value *value)
{
    struct strided_view view = view_of_shape(&value->shape);
    view.source = value;
    return view;
}

struct axis_order order_kept(void)
{
    struct axis_order order;
    for (int axis = 0; axis < RINGSIDE_MAX_RANK; axis++)
        order.axes[axis] = axis;
    return order;
}

bool order_of_transpose(const struct node *node, struct axis_order *order)
{
    if (!node_is(node, "Transpose"))
        return false;
    size_t count;
    const int64_t *axes = node_ints(node, "perm", &count);
    int rank = node->inputs[0]->shape.rank;
    if (rank < 1 || (count && count != (size_t)rank))
        return false;
    unsigned named = 0;
    *order = order_kept();
    for (int axis = 0; axis < rank; axis++) {
        if (op_axis(count ? axes[axis] : rank - 1 - axis, rank, &order->axes[axis], NULL) < 0)
            return false;
        named |= 1u << order->axes[axis];
    }
    return named == (1u << rank) - 1;
}

ringside_shape shape_in_order(const ringside_shape *input, const struct axis_order *order)
{
    ringside_shape shape = *input;
    for (int axis = 0; axis < input->rank; axis++)
        shape.dims[axis] = input->dims[order->axes[axis]];
    return shape;
}

struct strided_view view_in_order(const ringside_shape *input, const struct axis_order *order)
{
    struct strided_view plain = view_of_shape(input),
                        view = {.shape = shape_in_order(input, order)};
    for (int axis = 0; axis < input->rank; axis++)
        view.strides[axis] = plain.strides[order->axes[axis]];
    return view;
}

struct strided_view view_before_order(const ringside_shape *result, const struct axis_order *order)
{
    struct axis_order inverse = order_kept();
    for (int axis = 0; axis < result->rank; axis++)
        inverse.axes[order->axes[axis]] = axis;
    return view_in_order(result, &inverse);
}

static bool describe_transpose(const struct node *node, struct strided_view *view)
{
    struct axis_order order;
    if (!order_of_transpose(node, &order))
        return false;
    *view = view_in_order(&node->inputs[0]->shape, &order);
    view->source = node->inputs[0];
    return true;
}

static bool describe_gather(const struct node *node, struct strided_view *view)
{
    int axis, rank = view->shape.rank;
    double index;
    if (node->inputs[1]->shape.rank != 0 ||
        op_axis(node_int(node, "axis", 0), rank, &axis, NULL) < 0 ||
        !value_read_scalar(node->inputs[1], &index))
        return false;
    double size = (double)view->shape.dims[axis];
    if (index < -size || index >= size)
        return false;
    view->first = (size_t)(index < 0 ? index + size : index) * view->strides[axis];
    for (; axis + 1 < rank; axis++)
        view->strides[axis] = view->strides[axis + 1];
    return true;
}

static bool describe_split(const struct value *output, struct strided_view *view)
{
    const struct node *node = output->producer;
    int axis;
    if (op_axis(node_int(node, "axis", 0), view->shape.rank, &axis, NULL) < 0)
        return false;
    for (size_t i = 0; node->outputs[i] != output; i++) {
        if (!value_is_static(node->outputs[i]))
            return false;
        view->first += (size_t)node->outputs[i]->shape.dims[axis] * view->strides[axis];
    }
    return true;
}

/* Along one axis, in steps of 1. */
static bool describe_slice(const struct node *node, struct strided_view *view)
{
    struct slice_bounds bounds;
    if (read_slice_bounds(&(struct shape_query){.node = node}, &bounds) < 0 ||
        bounds.axes.count != 1 || bounds.steps.values[0] != 1)
        return false;
    int64_t axis = bounds.axes.values[0], start = bounds.starts.values[0];
    if (start < 0)
        start += view->shape.dims[axis];
    view->first = start > 0 ? (size_t)start * view->strides[axis] : 0;
    return true;
}

/* `output` as a view of its producer's input 0. */
static bool describe(const struct value *output, struct strided_view *view)
{
    const struct node *node = output->producer;
    if (!node || !value_elements(output) || !value_elements(node_input(node, 0)))
        return false;
    *view = view_of_value(node->inputs[0]);
    bool moves = describe_transpose(node, view) ||
                 (node_is(node, "Gather") && describe_gather(node, view)) ||
                 (node_is(node, "Split") && describe_split(output, view)) ||
                 (node_is(node, "Slice") && describe_slice(node, view));
    view->shape = output->shape;
    return moves;
}

bool keeps_element_order(const struct node *node)
{
    if (!node || !value_elements(node_output(node, 0)) || !value_elements(node_input(node, 0)))
        return false;
    if (node->op->flags & OP_VIEW)
        return true;
    struct strided_view moved, plain = view_of_value(node->outputs[0]);
    if (!node_is(node, "Transpose") || !describe(node->outputs[0], &moved))
        return false;
    for (int axis = 0; axis < plain.shape.rank; axis++)
        if (moved.strides[axis] != plain.strides[axis])
            return false;
    return true;
}

/* Translates a distance in the elements of `inner` into one in its source. `reach` adds up how far
 * along each of its axes `repeats` such distances go. */
static size_t translate(const struct strided_view *inner, size_t distance, size_t repeats,
                        size_t *reach)
{
    size_t translated = 0;
    for (int axis = inner->shape.rank - 1; axis >= 0; axis--) {
        size_t steps = distance % (size_t)inner->shape.dims[axis];
        distance /= (size_t)inner->shape.dims[axis];
        reach[axis] += steps * repeats;
        translated += steps * inner->strides[axis];
    }
    return translated;
}

bool view_step_back(struct strided_view *view)
{
    const struct node *node = view->source->producer;
    if (keeps_element_order(node)) {
        view->source = node->inputs[0];
        return true;
    }
    struct strided_view inner, outer = *view;
    if (!describe(view->source, &inner))
        return false;

    size_t reach[RINGSIDE_MAX_RANK] = {0};
    outer.source = inner.source;
    outer.first = inner.first + translate(&inner, view->first, 1, reach);
    for (int axis = 0; axis < view->shape.rank; axis++)
        outer.strides[axis] =
            translate(&inner, view->strides[axis], (size_t)view->shape.dims[axis] - 1, reach);
    /* Past the end of an axis the index would carry into the next, which no stride can express. */
    for (int axis = 0; axis < inner.shape.rank; axis++)
        if (reach[axis] >= (size_t)inner.shape.dims[axis])
            return false;
    *view = outer;
    return true;
}
