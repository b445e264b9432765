/* MatMulInteger. It becomes IntegerProduct, which also takes its right side packed. */
#include "engine/ops/dense/elements.h"
#include "engine/ops/dense/matmul.h"
#include "engine/ops/quantized/quantized.h"

/* Where an operand's part for each matrix of the batch lies. */
struct batch_strides {
    size_t batch[RINGSIDE_MAX_RANK];
    size_t line; /* of zero points, from one row of A or one column of B to the next */
};

struct integer_matmul {
    size_t rows, columns, depth;
    ringside_shape batch;
    size_t batch_count;
    struct batch_strides strides[PRODUCT_PACKED];
    struct requantization levels;
    struct sharing sharing;
};

static struct cut by_columns(const struct integer_matmul *matmul)
{
    return (struct cut){matmul->columns, MATRIX_COLUMN_STEP};
}

ringside_type integer_result_type(const struct node *node)
{
    if (!node_input(node, PRODUCT_SCALES))
        return RINGSIDE_INT32;
    return (ringside_type)node_int(node, "to", RINGSIDE_FLOAT32);
}

struct requantization requantization_of(const struct node *node)
{
    return (struct requantization){.lowest = (float)node_int(node, "lowest", 0),
                                   .in_bytes = TYPE_BIT(integer_result_type(node)) & TYPES_BYTE};
}

void set_finishing(struct integer_product *product, const struct op_call *call, size_t first,
                   struct requantization *levels)
{
    const struct tensor *const *inputs = call->inputs;
    if (inputs[PRODUCT_OFFSETS])
        product->offsets = (const int32_t *)inputs[PRODUCT_OFFSETS]->data + first;
    if (inputs[PRODUCT_SCALES]) {
        product->scale_stride = inputs[PRODUCT_SCALES]->count > 1;
        product->scales = floats_of(inputs[PRODUCT_SCALES]) + first * product->scale_stride;
    }
    if (inputs[PRODUCT_BIAS])
        product->bias = floats_of(inputs[PRODUCT_BIAS]) + first;
    if (inputs[PRODUCT_LEVEL_SCALE]) {
        levels->scale = *floats_of(inputs[PRODUCT_LEVEL_SCALE]);
        levels->zero = *floats_of(inputs[PRODUCT_LEVEL_ZERO]);
        product->levels = levels;
    }
}

void keep_columns(struct integer_product *product, struct cut_range range)
{
    product->columns = range.end - range.first;
    product->b += integer_packed_bytes(product->depth, range.first);
    product->b_zeros.levels += range.first * product->b_zeros.stride;
    product->c =
        (char *)product->c + range.first * product->c_column_stride * integer_result_bytes(product);
    if (product->offsets)
        product->offsets += range.first;
    if (product->scales)
        product->scales += range.first * product->scale_stride;
    if (product->bias)
        product->bias += range.first;
}

static void multiply_matrices(const struct op_call *call, size_t index, struct cut_range range)
{
    const struct integer_matmul *matmul = call->params;
    const struct tensor *const *inputs = call->inputs;
    size_t at[PRODUCT_PACKED];
    for (size_t i = 0; i < PRODUCT_PACKED; i++)
        at[i] = strided_offset(&matmul->batch, matmul->strides[i].batch, index);

    size_t rows = matmul->rows, columns = matmul->columns, depth = matmul->depth;
    struct requantization levels = matmul->levels;
    struct integer_product product = {
        .rows = rows,
        .columns = columns,
        .depth = depth,
        .a = (const uint8_t *)inputs[PRODUCT_A]->data + at[PRODUCT_A] * rows * depth,
        .b = (const uint8_t *)inputs[PRODUCT_PACKED]->data +
             at[PRODUCT_B] * integer_packed_bytes(depth, columns),
        .a_zeros = zero_points_of(inputs[PRODUCT_A], inputs[PRODUCT_A_ZEROS], at[PRODUCT_A_ZEROS],
                                  matmul->strides[PRODUCT_A_ZEROS].line),
        .b_zeros = zero_points_of(inputs[PRODUCT_B], inputs[PRODUCT_B_ZEROS], at[PRODUCT_B_ZEROS],
                                  matmul->strides[PRODUCT_B_ZEROS].line),
        .c_row_stride = columns,
        .c_column_stride = 1,
        .scratch = call->scratch,
    };
    set_finishing(&product, call, 0, &levels);
    product.c =
        (char *)call->outputs[0]->data + index * rows * columns * integer_result_bytes(&product);
    keep_columns(&product, range);
    integer_multiply(&product);
}

static void multiply_part(const void *context, struct team_part part)
{
    const struct op_call *whole = context;
    const struct integer_matmul *matmul = whole->params;
    struct op_call call = sharing_call(&matmul->sharing, whole, part);
    for (size_t i = 0; i < matmul->batch_count; i++)
        multiply_matrices(&call, i, cut_range(by_columns(matmul), part));
}

static int product_run(const struct op_call *call)
{
    const struct integer_matmul *matmul = call->params;
    team_run(cut_parts(by_columns(matmul), matmul->sharing.max_parts), multiply_part, call);
    return 0;
}

/* Zero points are one, or one for each row of A or column of B: as a vector, or in the shape
 * [..., rows, 1] or [..., 1, columns]. */
static int plan_zeros(struct op_prepare *prepare, size_t input, size_t lines)
{
    struct integer_matmul *matmul = prepare->params;
    struct batch_strides *strides = &matmul->strides[input];
    const struct tensor *zeros = prepare->inputs[input];
    if (!zeros || zeros->count == 1)
        return 0;
    const ringside_shape *shape = &zeros->shape;
    ringside_shape batch = matmul_batch(shape);
    bool of_rows = input == PRODUCT_A_ZEROS;
    size_t count = shape_product(shape, batch.rank, shape->rank);
    bool is_line = shape->rank == 1 || shape->dims[shape->rank - (of_rows ? 1 : 2)] == 1;
    if (!is_line || (count != 1 && count != lines) ||
        !broadcast_strides(&batch, &matmul->batch, strides->batch))
        return fail(prepare->error, -EINVAL,
                    "the zero points %s are neither one nor one for each %s of %s",
                    shape_text(shape).text, of_rows ? "row" : "column",
                    shape_text(&prepare->inputs[of_rows ? PRODUCT_A : PRODUCT_B]->shape).text);
    for (int i = 0; i < matmul->batch.rank; i++)
        strides->batch[i] *= count;
    strides->line = count != 1;
    return 0;
}

/* Whether the batch is just more rows of one product. */
static bool shares_right_side(const struct op_prepare *prepare)
{
    const struct tensor *a_zeros = prepare->inputs[PRODUCT_A_ZEROS];
    const struct tensor *b_zeros = prepare->inputs[PRODUCT_B_ZEROS];
    return prepare->inputs[PRODUCT_B]->shape.rank <= 2 && (!a_zeros || a_zeros->count == 1) &&
           (!b_zeros || b_zeros->shape.rank <= 2);
}

static int product_prepare(struct op_prepare *prepare)
{
    struct integer_matmul *matmul = prepare->params;
    const ringside_shape *a = &prepare->inputs[PRODUCT_A]->shape;
    const ringside_shape *b = &prepare->inputs[PRODUCT_B]->shape;
    ringside_shape result;
    int status = matmul_shape(a, b, &matmul->batch, &result, prepare->error);
    if (status == 0)
        status = op_output(prepare, 0, &result);
    if (status < 0)
        return status;

    ringside_shape a_batch = matmul_batch(a), b_batch = matmul_batch(b);
    broadcast_strides(&a_batch, &matmul->batch, matmul->strides[PRODUCT_A].batch);
    broadcast_strides(&b_batch, &matmul->batch, matmul->strides[PRODUCT_B].batch);
    matmul->batch_count = shape_product(&matmul->batch, 0, matmul->batch.rank);
    matmul->rows = a->rank > 1 ? (size_t)a->dims[a->rank - 2] : 1;
    matmul->columns = b->rank > 1 ? (size_t)b->dims[b->rank - 1] : 1;
    matmul->depth = (size_t)a->dims[a->rank - 1];
    if ((status = plan_zeros(prepare, PRODUCT_A_ZEROS, matmul->rows)) < 0 ||
        (status = plan_zeros(prepare, PRODUCT_B_ZEROS, matmul->columns)) < 0)
        return status;
    if (shares_right_side(prepare)) {
        matmul->rows *= matmul->batch_count;
        matmul->batch_count = 1;
    }
    matmul->levels = requantization_of(prepare->node);
    prepare->run = product_run;
    size_t offset;
    if ((status = integer_scratch(prepare, matmul->rows, matmul->depth, &offset)) < 0)
        return status;
    double work =
        (double)matmul->batch_count * product_work(matmul->rows, matmul->columns, matmul->depth);
    return sharing_prepare(prepare, work / BYTES_PER_FLOAT_WORK, &matmul->sharing);
}

static int product_infer(struct node *node, struct error *error)
{
    node->outputs[0]->type = integer_result_type(node);
    return matmul_infer(node, error);
}

static int expand_matmul_integer(struct node *node, struct error *error)
{
    struct value *b = node->inputs[PRODUCT_B];
    value_replace(node->outputs[0],
                  INSERT(node, "IntegerProduct", node->inputs[PRODUCT_A], b,
                         node_input(node, PRODUCT_A_ZEROS), node_input(node, PRODUCT_B_ZEROS),
                         insert_packed_matrix(node, b)));
    return check_bytes(node, PRODUCT_B, error);
}

const struct op integer_product_ops[] = {
    {.name = "MatMulInteger",
     .since = 10,
     .version = 10,
     .inputs = "T U T? U?",
     .outputs = "N",
     .types = TYPES_BYTE,
     .flags = OP_QUANTIZED,
     .expand = expand_matmul_integer},
    {.name = "IntegerProduct",
     .domain = DOMAIN_INTERNAL,
     .inputs = PRODUCT_SIGNATURE,
     .outputs = "A",
     .types = TYPES_BYTE,
     .params_size = sizeof(struct integer_matmul),
     .infer = product_infer,
     .prepare = product_prepare,
     .cost = matmul_cost},
    {0},
};
