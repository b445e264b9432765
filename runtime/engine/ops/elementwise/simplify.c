/* Rewrites that take nodes apart into steps that a chain can hold, or replace them by less work. */
#include "engine/ops/elementwise/elementwise.h"

/* The table of a larger one would take too long to fold. */
#define MAX_ONE_HOT_CLASSES 2048

static bool changes_nothing(const struct node *node)
{
    if (node_is(node, "Dropout")) {
        const struct value *mask = node_output(node, 1);
        return !node_input(node, 2) && !(mask && mask->use_count);
    }
    return (node_is(node, "Cast") || node_is(node, "CastLike")) &&
           node->inputs[0]->type == node->outputs[0]->type;
}

int rewrite_cast(struct node *node, struct error *error)
{
    (void)error;
    if (changes_nothing(node)) {
        value_replace(node->outputs[0], node->inputs[0]);
    } else if (node_is(node, "CastLike")) {
        value_replace(node->outputs[0], insert_cast(node, node->inputs[0], node->outputs[0]->type));
    }
    return 0;
}

/* Pairs run in the vector kernel, and can be fused. */
int rewrite_variadic(struct node *node, struct error *error)
{
    (void)error;
    bool is_mean = node_is(node, "Mean"), adds = is_mean || node_is(node, "Sum");
    bool compares = node_is(node, "Min") || node_is(node, "Max");
    if (!(adds || (compares && node->input_count != 2)) ||
        node->outputs[0]->type != RINGSIDE_FLOAT32)
        return 0;
    struct value *result = node->inputs[0];
    for (size_t i = 1; i < node->input_count; i++)
        result = INSERT(node, adds ? "Add" : node->type, result, node->inputs[i]);
    if (is_mean)
        result =
            INSERT(node, "Div", result, graph_literal_float(node->graph, (float)node->input_count));
    value_replace(node->outputs[0], result);
    return 0;
}

/* An absent zero point is 0. */
static struct value *float_scalar(struct node *place, struct value *value)
{
    if (!value)
        return graph_literal_float(place->graph, 0);
    return insert_cast(place, insert_reshape(place, value, &(ringside_shape){0}), RINGSIDE_FLOAT32);
}

/* Between float32 and bytes, with one scale for the whole tensor. */
static bool is_plain_quantization(const struct node *node, ringside_type real, ringside_type stored)
{
    const struct value *scale = node->inputs[1], *zero = node_input(node, 2);
    return real == RINGSIDE_FLOAT32 && scale->type == RINGSIDE_FLOAT32 &&
           (stored == RINGSIDE_INT8 || stored == RINGSIDE_UINT8) && value_elements(scale) == 1 &&
           (!zero || value_elements(zero) == 1) && !node_int(node, "precision", 0);
}

int rewrite_quantize(struct node *node, struct error *error)
{
    (void)error;
    ringside_type type = node->outputs[0]->type;
    if (!is_plain_quantization(node, node->inputs[0]->type, type))
        return 0;
    struct value *level =
        INSERT(node, type == RINGSIDE_INT8 ? "SignedLevel" : "UnsignedLevel", node->inputs[0],
               float_scalar(node, node->inputs[1]), float_scalar(node, node_input(node, 2)));
    value_replace(node->outputs[0], insert_cast(node, level, type));
    return 0;
}

struct value *insert_float_levels(struct node *place, struct value *bytes)
{
    const struct node *cast = value_producer(bytes);
    const char *type = bytes->type == RINGSIDE_INT8 ? "SignedLevel" : "UnsignedLevel";
    if (node_is(cast, "Cast") && node_is(value_producer(cast->inputs[0]), type))
        return cast->inputs[0];
    return insert_cast(place, bytes, RINGSIDE_FLOAT32);
}

/* Whether the levels are best read as bytes, which are there anyway or take less time to write. */
static bool keeps_bytes(const struct value *bytes)
{
    const struct node *level = value_producer(node_input(value_producer(bytes), 0));
    return bytes->use_count > 1 || node_is(value_producer(node_input(level, 0)), "IntegerConv");
}

int rewrite_dequantize(struct node *node, struct error *error)
{
    (void)error;
    if (!is_plain_quantization(node, node->outputs[0]->type, node->inputs[0]->type))
        return 0;
    struct value *bytes = node->inputs[0];
    struct value *levels = keeps_bytes(bytes) ? insert_cast(node, bytes, RINGSIDE_FLOAT32)
                                              : insert_float_levels(node, bytes);
    value_replace(node->outputs[0],
                  INSERT(node, "ValueOfLevel", levels, float_scalar(node, node->inputs[1]),
                         float_scalar(node, node_input(node, 2))));
    return 0;
}

/* Whether `classes` is 0, 1, 2, ... along the last axis, and `index` one index for all of them. */
static bool compares_with_classes(const struct value *index, struct value *classes, size_t count)
{
    int rank = index->shape.rank;
    if ((index->type != RINGSIDE_INT32 && index->type != RINGSIDE_INT64) || rank < 1 ||
        index->shape.dims[rank - 1] != 1 || value_elements(classes) != count ||
        classes->shape.rank < 1 || classes->shape.rank > rank ||
        classes->shape.dims[classes->shape.rank - 1] != (int64_t)count)
        return false;
    struct tensor numbers = {.data = (void *)value_read_fixed(classes), .type = classes->type};
    for (size_t i = 0; numbers.data && i < count; i++)
        if (tensor_index(&numbers, i) != (int64_t)i)
            return false;
    return numbers.data;
}

/* MatMul(Cast(Equal(index, classes)), weights) is how JAX and others write an embedding. Each of
 * its possible rows is folded once, by the same product, so that infinite weights still give NaN.
 * The last is for an index of no class, which is clipped to -1 or to the count. */
int rewrite_one_hot_product(struct node *node, struct error *error)
{
    (void)error;
    struct value *weights = node->inputs[1];
    const struct node *cast = value_sole_producer(node->inputs[0], "Cast");
    const struct node *equal = value_sole_producer(node_input(cast, 0), "Equal");
    if (!equal || !weights->is_constant || weights->shape.rank != 2)
        return 0;
    int64_t count = weights->shape.dims[0];
    size_t side = equal->inputs[0]->is_constant;
    struct value *index = equal->inputs[side];
    if (count < 1 || count > MAX_ONE_HOT_CLASSES ||
        !compares_with_classes(index, equal->inputs[!side], (size_t)count))
        return 0;

    struct graph *graph = node->graph;
    struct value *size = graph_literal_ints(graph, (int64_t[]){count + 1, count}, 2);
    struct value *eye = INSERT(node, "EyeLike", INSERT(node, "ConstantOfShape", size));
    node_set_int(value_producer(eye), "dtype", weights->type);
    struct value *table = INSERT(node, "MatMul", eye, weights);
    struct value *low = insert_cast(node, graph_literal_int(graph, -1), index->type);
    struct value *high = insert_cast(node, graph_literal_int(graph, count), index->type);
    struct value *rows =
        INSERT(node, "Squeeze", index, graph_literal_ints(graph, &(int64_t){-1}, 1));
    value_replace(node->outputs[0],
                  INSERT(node, "Gather", table, INSERT(node, "Clip", rows, low, high)));
    return 0;
}
