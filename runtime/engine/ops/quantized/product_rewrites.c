/* Finds integer products and convolutions in quantize-dequantize patterns, and gives them
 * what scales and requantizes their sums. */
#include "engine/ops/dense/quantized_matrix.h"
#include "engine/ops/quantized/quantized.h"

/* Longer sums could wrap round, which those of the values do not. */
#define MAX_UNWRAPPED_DEPTH (INT32_MAX / (UINT8_MAX * UINT8_MAX))

static bool is_plain_gemm(const struct node *node)
{
    return node_is(node, "Gemm") && node->inputs[0]->shape.rank == 2 &&
           !node_int(node, "transA", 0) && node_float(node, "alpha", 1) == 1 &&
           node_float(node, "beta", 1) == 1;
}

/* Replaces `user` if it multiplies what `dequantize` gives by dequantized weights. */
static void multiply_levels(struct node *user, const struct node *dequantize)
{
    struct quantized_matrix b;
    if (user->failure || !(node_is(user, "MatMul") || is_plain_gemm(user)) ||
        !user->outputs[0]->use_count ||
        !find_quantized_matrix(user->inputs[1], node_int(user, "transB", 0), &b) ||
        b.levels->shape.dims[b.transposed] > MAX_UNWRAPPED_DEPTH)
        return;
    const ringside_shape scalar = {0}, row = {1, {RINGSIDE_DYNAMIC}};
    struct value *levels = b.levels, *a_zero = node_input(dequantize, 2);
    if (b.transposed)
        levels = insert_transpose(user, levels, (int64_t[]){1, 0}, 2);
    struct value *sums = INSERT(user, "IntegerProduct", dequantize->inputs[0], levels, a_zero,
                                b.zeros ? insert_reshape(user, b.zeros, &row) : NULL,
                                insert_packed_matrix(user, levels));
    struct value *scales = INSERT(user, "Mul", insert_reshape(user, dequantize->inputs[1], &scalar),
                                  insert_reshape(user, b.scales, &row));
    struct value *result = INSERT(user, "Mul", insert_cast(user, sums, RINGSIDE_FLOAT32), scales);
    if (node_input(user, 2))
        result = INSERT(user, "Add", result, user->inputs[2]);
    value_replace(user->outputs[0], result);
}

/* The same for a convolution, whose filters have a scale each or one for all. */
static void convolve_levels(struct node *conv, const struct node *dequantize)
{
    if (conv->failure || !node_is(conv, "Conv") || !conv->outputs[0]->use_count)
        return;
    const struct value *filters = conv->inputs[1];
    const struct node *stored = value_producer(filters);
    const ringside_shape *shape = &filters->shape, scalar = {0}, row = {1, {RINGSIDE_DYNAMIC}};
    if (!filters->is_constant || !dequantizes_bytes(stored) || !integer_conv_pays(conv, shape) ||
        shape_product(shape, 1, shape->rank) > MAX_UNWRAPPED_DEPTH)
        return;
    struct value *levels = stored->inputs[0], *scales = stored->inputs[1];
    struct value *zeros = node_input(stored, 2), *bias = node_input(conv, 2);
    if ((value_elements(scales) != 1 && node_int(stored, "axis", 1) % shape->rank != 0) ||
        (bias && value_elements(bias) != (size_t)shape->dims[0]))
        return;
    scales = INSERT(conv, "Mul", insert_reshape(conv, dequantize->inputs[1], &scalar),
                    insert_reshape(conv, scales, &row));
    struct value *result =
        INSERT(conv, "IntegerConv", dequantize->inputs[0], levels, node_input(dequantize, 2), zeros,
               insert_packed_filters(conv, levels, node_int(conv, "group", 1)), NULL, scales, bias);
    node_copy_attributes(value_producer(result), conv);
    value_replace(conv->outputs[0], result);
}

/* It starts from the DequantizeLinear, which is taken apart before its users are offered. */
int multiply_before_dequantizing(struct node *node, struct error *error)
{
    (void)error;
    const struct value *zero = node_input(node, 2);
    if (!dequantizes_bytes(node) || value_elements(node->inputs[1]) != 1 ||
        (zero && value_elements(zero) != 1))
        return 0;
    for (const struct use *use = node->outputs[0]->uses; use; use = use->next) {
        if (use->index == 0 && use->node->op) {
            multiply_levels(use->node, node);
            convolve_levels(use->node, node);
        }
    }
    return 0;
}

/* The integer product or convolution that gives `value`, if nothing else uses that and it has no
 * input from `next` on; else NULL. */
static struct node *open_product(const struct value *value, size_t next)
{
    static const char *const types[] = {"IntegerProduct", "IntegerConv", "ChannelsLastIntegerConv"};
    struct node *product = NULL;
    for (size_t i = 0; !product && i < COUNT_OF(types); i++)
        product = value_sole_producer(value, types[i]);
    for (size_t i = next; i < PRODUCT_INPUTS; i++)
        if (node_input(product, i))
            return NULL;
    return product && !product->failure ? product : NULL;
}

/* Replaces `node` by `product` with `count` more inputs from `index` on, and returns that. */
static struct node *extend(struct node *node, const struct node *product, size_t index,
                           struct value *const *more, size_t count)
{
    struct value *inputs[PRODUCT_INPUTS];
    for (size_t i = 0; i < PRODUCT_INPUTS; i++)
        inputs[i] = i >= index && i < index + count ? more[i - index] : node_input(product, i);
    struct node *extended = graph_insert(node, product->type, inputs, PRODUCT_INPUTS, 1);
    node_copy_attributes(extended, product);
    value_replace(node->outputs[0], node_output(extended, 0));
    return extended;
}

/* Whether broadcasting it against a planar image gives each channel one value. */
static bool is_per_channel(const struct value *value, int rank, int64_t channels)
{
    int axis = value->shape.rank - rank + 1;
    return value_is_static(value) && value->shape.rank <= rank &&
           (value_elements(value) == 1 || (value_elements(value) == (size_t)channels && axis >= 0 &&
                                           value->shape.dims[axis] == channels));
}

/* Whether `operand` has an element for each column or filter. Scales can also be one for all. */
static bool fits(const struct node *product, size_t index, const struct value *operand)
{
    const struct value *weights = product->inputs[PRODUCT_B];
    bool is_matrix = node_is(product, "IntegerProduct") && weights->shape.rank == 2;
    if (value_elements(weights) == 0 || !(is_matrix || node_is(product, "IntegerConv")))
        return false;
    int64_t columns = weights->shape.dims[is_matrix];
    if (index != PRODUCT_SCALES && value_elements(operand) != (size_t)columns)
        return false;
    return is_matrix ? is_per_column(operand, &product->outputs[0]->shape, columns)
                     : is_per_channel(operand, weights->shape.rank, columns);
}

int fuse_into_integer_product(struct node *node, struct error *error)
{
    (void)error;
    bool is_float = node->outputs[0]->type == RINGSIDE_FLOAT32, scales = node_is(node, "Mul");
    if (scales && !is_float)
        return 0;
    size_t index = scales ? PRODUCT_SCALES : is_float ? PRODUCT_BIAS : PRODUCT_OFFSETS;
    for (size_t side = 0; side < 2; side++) {
        struct value *sums = node->inputs[side];
        if (scales)
            sums = node_input(value_sole_producer(sums, "Cast"), 0);
        const struct node *product = open_product(sums, index);
        if (product && fits(product, index, node->inputs[!side])) {
            extend(node, product, index, &node->inputs[!side], 1);
            break;
        }
    }
    return 0;
}

int fuse_requantization(struct node *node, struct error *error)
{
    (void)error;
    const struct node *product = open_product(node->inputs[0], PRODUCT_LEVEL_SCALE);
    if (product)
        node_set_int(extend(node, product, PRODUCT_LEVEL_SCALE, &node->inputs[1], 2), "lowest",
                     node_is(node, "SignedLevel") ? INT8_MIN : 0);
    return 0;
}

int fuse_cast_of_levels(struct node *node, struct error *error)
{
    (void)error;
    const struct node *product = open_product(node->inputs[0], PRODUCT_INPUTS);
    ringside_type type = node->outputs[0]->type;
    if (node_input(product, PRODUCT_LEVEL_SCALE) && node->inputs[0]->type == RINGSIDE_FLOAT32 &&
        type == (node_int(product, "lowest", 0) ? RINGSIDE_INT8 : RINGSIDE_UINT8))
        node_set_int(extend(node, product, 0, NULL, 0), "to", type);
    return 0;
}
