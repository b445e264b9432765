/* The transpositions at the edges of nodes that have their channels last, and what they cost. */
#include "engine/ops/spatial/layout.h"
#include "engine/ops/spatial/spatial.h"

#define TYPICAL_CHANNELS 32
#define TYPICAL_SIDE 48
#define TYPICAL_LENGTH 512

/* Axis i of the result is axis axes[i] of the source. */
struct order {
    int rank;
    int64_t axes[RINGSIDE_MAX_RANK];
};

static struct order order_of(ringside_shape (*permute)(ringside_shape), int rank)
{
    ringside_shape numbers = {.rank = rank};
    for (int i = 0; i < rank; i++)
        numbers.dims[i] = i;
    numbers = permute(numbers);
    struct order order = {.rank = rank};
    for (int i = 0; i < rank; i++)
        order.axes[i] = numbers.dims[i];
    return order;
}

static bool read_order(const struct node *node, int rank, struct order *order)
{
    if (!node_is(node, "Transpose") || node->failure || node->inputs[0]->shape.rank != rank)
        return false;
    size_t count;
    const int64_t *axes = node_ints(node, "perm", &count);
    unsigned seen = 0;
    order->rank = rank;
    for (int i = 0; rank > 0 && count == (size_t)rank && i < rank; i++)
        if ((order->axes[i] = axes[i]) >= 0 && axes[i] < rank)
            seen |= 1u << axes[i];
    return rank > 0 && seen == (1u << rank) - 1;
}

static struct order composed(const struct order *first, struct order second)
{
    for (int i = 0; i < second.rank; i++)
        second.axes[i] = first->axes[second.axes[i]];
    return second;
}

/* Axes of length 1 can go anywhere without moving an element. */
static bool moves_elements(const ringside_shape *source, const struct order *order)
{
    int64_t previous = -1;
    for (int i = 0; i < order->rank; i++) {
        if (source->dims[order->axes[i]] == 1)
            continue;
        if (order->axes[i] < previous)
            return true;
        previous = order->axes[i];
    }
    return false;
}

static struct value *insert_ordered(struct node *place, struct value *value, struct order order)
{
    for (int i = 0; i < order.rank; i++)
        if (order.axes[i] != i)
            return insert_transpose(place, value, order.axes, order.rank);
    return value;
}

ringside_shape typical_shape(const struct value *image)
{
    ringside_shape shape = image->shape;
    int64_t side = shape.rank == 3 ? TYPICAL_LENGTH : TYPICAL_SIDE;
    for (int i = 0; i < shape.rank; i++)
        if (shape.dims[i] < 0)
            shape.dims[i] = i == 0 ? 1 : i == 1 ? TYPICAL_CHANNELS : side;
    return shape;
}

static double cost_of_order(const struct value *image, const ringside_shape *source,
                            const struct order *order)
{
    ringside_shape shape = typical_shape(image);
    double floats = 1;
    for (int i = 0; i < shape.rank; i++)
        floats *= (double)shape.dims[i];
    return moves_elements(source, order) ? transposition_cost(floats) : 0;
}

double cost_to_channels_last(const struct value *image)
{
    struct order order = order_of(shape_channels_last, image->shape.rank), inner;
    if (!read_order(image->producer, order.rank, &inner))
        return cost_of_order(image, &image->shape, &order);
    const ringside_shape *source = &image->producer->inputs[0]->shape;
    order = composed(&inner, order);
    return cost_of_order(image, source, &order) -
           (image->use_count == 1 ? cost_of_order(image, source, &inner) : 0);
}

static bool is_whole_shape(const struct node *node)
{
    return node_is(node, "Shape") && !node->attributes;
}

double cost_from_channels_last(const struct value *image, const struct node *user)
{
    if (is_whole_shape(user))
        return 0;
    ringside_shape source = shape_channels_last(image->shape);
    struct order order = order_of(shape_planar, source.rank), outer;
    if (!read_order(user, order.rank, &outer))
        return cost_of_order(image, &source, &order);
    order = composed(&order, outer);
    return cost_of_order(image, &source, &order) - cost_of_order(image, &image->shape, &outer);
}

struct value *insert_channels_last(struct node *place, struct value *image, int rank)
{
    struct order order = order_of(shape_channels_last, rank), inner;
    if (image->shape.rank < rank) {
        static const int64_t leading[] = {0, 1, 2, 3};
        image = INSERT(place, "Unsqueeze", image,
                       graph_literal_ints(place->graph, leading, rank - image->shape.rank));
    } else if (read_order(image->producer, rank, &inner)) {
        order = composed(&inner, order);
        image = image->producer->inputs[0];
    }
    return insert_ordered(place, image, order);
}

void replace_with_channels_last(struct node *place, struct value *image,
                                struct value *channels_last)
{
    struct order back = order_of(shape_planar, image->shape.rank), outer;
    for (const struct use *use = image->uses; use; use = use->next) {
        struct node *user = use->node;
        if (read_order(user, back.rank, &outer))
            value_replace(user->outputs[0],
                          insert_ordered(user, channels_last, composed(&back, outer)));
        else if (is_whole_shape(user))
            value_replace(user->outputs[0],
                          INSERT(user, "Gather", INSERT(user, "Shape", channels_last),
                                 graph_literal_ints(user->graph, back.axes, back.rank)));
    }
    value_replace(image, insert_ordered(place, channels_last, back));
}

/* With dynamic shapes, even a Transpose that moves no element would be a copy. */
int drop_idle_transpose(struct node *node, struct error *error)
{
    (void)error;
    const ringside_shape *source = &node->inputs[0]->shape;
    struct order order;
    if (node->is_static || !read_order(node, source->rank, &order) ||
        moves_elements(source, &order))
        return 0;
    int64_t removed[RINGSIDE_MAX_RANK], added[RINGSIDE_MAX_RANK];
    size_t count = 0;
    for (int i = 0; i < order.rank; i++) {
        if (source->dims[order.axes[i]] == 1) {
            removed[count] = order.axes[i];
            added[count++] = i;
        }
    }
    if (!count)
        return 0;
    struct value *squeezed =
        INSERT(node, "Squeeze", node->inputs[0], graph_literal_ints(node->graph, removed, count));
    value_replace(node->outputs[0], INSERT(node, "Unsqueeze", squeezed,
                                           graph_literal_ints(node->graph, added, count)));
    return 0;
}
