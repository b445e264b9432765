/* Operators on bytes that the float32 kernels run faster, with the same results. */
#include "engine/ops/elementwise/elementwise.h"
#include "engine/ops/quantized/quantized.h"
#include "engine/ops/spatial/conv.h"

/* float32 holds every sum of so many products of two bytes less their zero points, and a byte. */
#define MAX_FLOAT_DEPTH (((1 << 24) - UINT8_MAX) / (UINT8_MAX * UINT8_MAX))

/* Of one group. With less, copying and staging the windows cost more than the products gain. */
#define MIN_INTEGER_FILTERS 16
#define MIN_INTEGER_DEPTH 16

bool integer_conv_pays(const struct node *conv, const ringside_shape *filters)
{
    struct filter_layout layout;
    if (filter_layout_of(&layout, conv, filters, false, NULL) < 0)
        return false;
    if (layout.inputs == 1 && layout.outputs == 1)
        return layout.groups >= MIN_INTEGER_FILTERS;
    return layout.outputs >= MIN_INTEGER_FILTERS &&
           layout.inputs * layout.taps >= MIN_INTEGER_DEPTH;
}

static struct value *insert_centered(struct node *place, struct value *levels, struct value *zeros,
                                     const ringside_shape *zeros_shape)
{
    struct value *floats = insert_cast(place, levels, RINGSIDE_FLOAT32);
    if (!zeros)
        return floats;
    zeros = insert_cast(place, insert_reshape(place, zeros, zeros_shape), RINGSIDE_FLOAT32);
    return INSERT(place, "Sub", floats, zeros);
}

/* Where `node`'s sums only get a constant added and become float32 again, they can stay float32.
 * The constant's low byte is added exactly and its rest is exact itself, so there is one rounding.
 */
static void add_bias_in_floats(struct node *node, struct value *sums)
{
    struct node *add = value_sole_user(node->outputs[0]);
    if (!node_is(add, "Add") || !add->inputs[1]->is_constant)
        return;
    struct node *cast = value_sole_user(add->outputs[0]);
    if (!node_is(cast, "Cast") || cast->outputs[0]->type != RINGSIDE_FLOAT32)
        return;
    const int32_t masks[] = {UINT8_MAX, ~UINT8_MAX};
    for (size_t i = 0; i < COUNT_OF(masks); i++) {
        struct value *mask =
            graph_literal(node->graph, RINGSIDE_INT32, &(ringside_shape){0}, &masks[i]);
        struct value *part = INSERT(cast, "BitwiseAnd", add->inputs[1], mask);
        sums = INSERT(cast, "Add", sums, insert_cast(cast, part, RINGSIDE_FLOAT32));
    }
    value_replace(cast->outputs[0], sums);
}

/* Short sums are as exact in Conv's kernels. */
int convolve_shallow_in_floats(struct node *node, struct error *error)
{
    (void)error;
    struct value *filters = node->inputs[PRODUCT_B];
    struct value *zeros = node->inputs[PRODUCT_B_ZEROS];
    const ringside_shape *shape = &filters->shape;
    if (!filters->is_constant || shape->rank < 3 || shape->rank > 4 ||
        shape_product(shape, 1, shape->rank) > MAX_FLOAT_DEPTH || integer_conv_pays(node, shape))
        return 0;
    int64_t zero_count = zeros ? (int64_t)value_elements(zeros) : 1;
    if (zero_count != 1 && zero_count != shape->dims[0])
        return 0;
    struct value *image = insert_centered(node, node->inputs[PRODUCT_A],
                                          node->inputs[PRODUCT_A_ZEROS], &(ringside_shape){0});
    filters = insert_centered(node, filters, zeros,
                              &(ringside_shape){shape->rank, {zero_count, 1, 1, 1}});
    struct value *sums = INSERT(node, "Conv", image, filters);
    node_copy_attributes(value_producer(sums), node);
    node_set_int(value_producer(sums), CONV_EXACT, 1);
    add_bias_in_floats(node, sums);
    value_replace(node->outputs[0], insert_cast(node, sums, RINGSIDE_INT32));
    return 0;
}

int pool_bytes_in_floats(struct node *node, struct error *error)
{
    (void)error;
    const struct value *indices = node_output(node, 1);
    ringside_type type = node->inputs[0]->type;
    if (!(TYPE_BIT(type) & TYPES_BYTE) || (indices && indices->use_count))
        return 0;
    struct value *pooled = INSERT(node, "MaxPool", insert_float_levels(node, node->inputs[0]));
    node_copy_attributes(value_producer(pooled), node);
    value_replace(node->outputs[0], insert_cast(node, pooled, type));
    return 0;
}
