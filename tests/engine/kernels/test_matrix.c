#include "support.h"

#include "base/checked.h"
#include "engine/kernels/matrix/matrix.h"

#include <math.h>
#include <string.h>

#define UNTOUCHED 12345.0f

/* What a case adds to the bare product. */
enum { COLUMN_BIAS = 1, ROW_BIAS = 2, ADDEND = 4, GAPS = 8, ALL_EXTRAS = 15 };

static float *random_matrix(size_t rows, size_t columns, size_t stride)
{
    return random_floats(rows ? (rows - 1) * stride + columns : 0);
}

/* `product` has a B that is not packed. */
static double reference(const struct matrix_product *product, size_t row, size_t column)
{
    double sum = (product->column_bias ? product->column_bias[column] : 0.0) +
                 (product->row_bias ? product->row_bias[row] : 0.0) +
                 (product->addend ? product->addend[row * product->addend_stride + column] : 0.0);
    for (size_t k = 0; k < product->depth; k++)
        sum += (double)product->a[row * product->a_stride + k] *
               product->b[product->b_layout == MATRIX_TRANSPOSED ? column * product->b_stride + k
                                                                 : k * product->b_stride + column];
    if (isnan(sum))
        return sum;
    switch (product->activation.kind) {
    case ACTIVATION_RELU:
        return fmax(sum, 0);
    case ACTIVATION_CLIP:
        return fmin(fmax(sum, product->activation.alpha), product->activation.beta);
    case ACTIVATION_AFFINE:
        return product->activation.alpha * sum + product->activation.beta;
    case ACTIVATION_TANH:
        return tanh(sum);
    default:
        return sum;
    }
}

static void check(struct matrix_product plain, bool packed)
{
    size_t size = plain.rows ? (plain.rows - 1) * plain.c_stride + plain.columns : 0;
    plain.c = random_floats(size);
    for (size_t i = 0; i < size; i++)
        plain.c[i] = UNTOUCHED;

    struct matrix_product product = plain;
    if (packed) {
        float *b = random_floats(matrix_packed_floats(plain.depth, plain.columns));
        matrix_pack(b, plain.b, plain.depth, plain.columns, plain.b_stride, 1);
        product.b = b;
        product.b_layout = MATRIX_PACKED;
    }
    matrix_multiply(&product);

    for (size_t i = 0; i < size; i++) {
        size_t row = i / plain.c_stride, column = i % plain.c_stride;
        double expected = column < plain.columns ? reference(&plain, row, column) : UNTOUCHED;
        if (!expect(close_to(plain.c[i], expected, 1e-5 + 1e-7 * (double)plain.depth),
                    "%zu x %zu x %zu, layout %d: [%zu, %zu] is %g, not %g", plain.rows, plain.depth,
                    plain.columns, product.b_layout, row, column, plain.c[i], expected))
            break;
    }
    release_floats();
}

static struct matrix_product random_product(size_t rows, size_t depth, size_t columns,
                                            bool transposed, unsigned extras)
{
    size_t gap = extras & GAPS ? 3 : 0;
    return (struct matrix_product){
        .rows = rows,
        .columns = columns,
        .depth = depth,
        .a = random_matrix(rows, depth, depth + gap),
        .a_stride = depth + gap,
        .b = transposed ? random_matrix(columns, depth, depth + gap)
                        : random_matrix(depth, columns, columns + gap),
        .b_stride = (transposed ? depth : columns) + gap,
        .b_layout = transposed ? MATRIX_TRANSPOSED : MATRIX_ROW_MAJOR,
        .c_stride = columns + gap,
        .column_bias = extras & COLUMN_BIAS ? random_floats(columns) : NULL,
        .row_bias = extras & ROW_BIAS ? random_floats(rows) : NULL,
        .addend = extras & ADDEND ? random_matrix(rows, columns, columns + 2 * gap) : NULL,
        .addend_stride = columns + 2 * gap,
    };
}

static void test_size(size_t rows, size_t depth, size_t columns)
{
    static const enum activation_kind kinds[] = {
        ACTIVATION_NONE, ACTIVATION_RELU, ACTIVATION_AFFINE, ACTIVATION_CLIP, ACTIVATION_TANH};
    static unsigned turn;
    for (enum matrix_layout layout = MATRIX_ROW_MAJOR; layout <= MATRIX_PACKED; layout++, turn++) {
        struct matrix_product product =
            random_product(rows, depth, columns, layout == MATRIX_TRANSPOSED, turn & ALL_EXTRAS);
        product.has_many_zeros = turn % 7 < 3;
        for (size_t i = 0; rows && i < (rows - 1) * product.a_stride + depth; i++)
            ((float *)product.a)[i] *= product.a[i] > -0.3f;
        product.backwards = turn % 11 < 5;
        product.activation = (struct activation){kinds[turn % COUNT_OF(kinds)], -0.5f, 1};
        check(product, layout == MATRIX_PACKED);
    }
}

/* Zero times infinity is NaN, and ReLU keeps it. */
static void test_special_values(size_t rows, size_t columns, bool packed)
{
    const size_t depth = 70;
    struct matrix_product product = random_product(rows, depth, columns, false, COLUMN_BIAS);
    float *a = (float *)product.a, *b = (float *)product.b;
    a[5] = 0;
    b[5 * columns] = INFINITY;
    a[rows * depth - 1] = rows > 1 ? NAN : INFINITY;
    product.activation.kind = ACTIVATION_RELU;
    product.has_many_zeros = true;
    check(product, packed);
}

static void test_transpose(size_t rows, size_t columns)
{
    float *from = random_matrix(rows, columns, columns + 1);
    float *to = random_matrix(columns, rows, rows + 2);
    matrix_transpose(to, rows + 2, from, columns + 1, rows, columns);
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            expect(to[column * (rows + 2) + row] == from[row * (columns + 1) + column],
                   "transposing %zu x %zu: [%zu, %zu] is wrong", rows, columns, row, column);
    release_floats();
}

static void test_direction_changes_no_bit(bool has_many_zeros)
{
    const size_t depth = 37, columns = 200;
    struct matrix_product product = random_product(1, depth, columns, false, COLUMN_BIAS);
    float *packed = random_floats(matrix_packed_floats(depth, columns));
    matrix_pack(packed, product.b, depth, columns, columns, 1);
    product.b = packed;
    product.b_layout = MATRIX_PACKED;
    product.has_many_zeros = has_many_zeros;
    float *forwards = product.c = random_floats(columns);
    matrix_multiply(&product);
    product.backwards = true;
    product.c = random_floats(columns);
    matrix_multiply(&product);
    for (size_t i = 0; i < columns; i++)
        expect(product.c[i] == forwards[i], "going backwards changes column %zu", i);
    release_floats();
}

static void test_batch(size_t count, size_t depth, size_t columns, unsigned turn)
{
    float *packed = random_floats(matrix_packed_floats(depth, columns));
    matrix_pack(packed, random_floats(depth * columns), depth, columns, columns, 1);
    struct matrix_product products[MATRIX_MAX_BATCH];
    for (size_t i = 0; i < count; i++) {
        products[i] = (struct matrix_product){
            .rows = 1,
            .columns = columns,
            .depth = depth,
            .a = random_floats(depth),
            .b = packed,
            .b_layout = MATRIX_PACKED,
            .c = random_floats(columns),
            .column_bias = turn & COLUMN_BIAS ? random_floats(columns) : NULL,
            .addend = turn & ADDEND ? random_floats(columns) : NULL,
            .activation = {turn % 3 ? ACTIVATION_RELU : ACTIVATION_TANH},
            .end_column = columns > MATRIX_COLUMN_STEP ? MATRIX_COLUMN_STEP : 0,
        };
    }
    matrix_multiply_batch(products, count);
    for (size_t i = 0; i < count; i++) {
        products[i].first_column = products[i].end_column;
        products[i].end_column = 0;
    }
    matrix_multiply_batch(products, count);
    for (size_t i = 0; i < count; i++) {
        struct matrix_product alone = products[i];
        alone.first_column = 0;
        alone.c = random_floats(columns);
        matrix_multiply(&alone);
        expect(memcmp(alone.c, products[i].c, columns * sizeof(float)) == 0,
               "%zu x %zu: product %zu of %zu has other bits alone", depth, columns, i, count);
    }
    release_floats();
}

TEST_EACH_ISA(test_a_batch_changes_no_bit)
{
    static const size_t depths[] = {1, 2, 33, 300}, columns[] = {3, 60, 64, 100, 192, 209};
    unsigned turn = 0;
    for (size_t count = 1; count <= MATRIX_MAX_BATCH; count++, turn++)
        for (size_t d = 0; d < COUNT_OF(depths); d++)
            for (size_t c = 0; c < COUNT_OF(columns); c++)
                test_batch(count, depths[d], columns[c], turn++);
}

TEST_EACH_ISA(test_products)
{
    static const size_t rows[] = {0, 1, 2, 3, 5, 6, 7, 8, 15, 17};
    static const size_t depths[] = {0, 1, 7, 16, 17, 67};
    static const size_t columns[] = {0,  1,  3,  4,  5,  8,  15,  16, 17,
                                     32, 47, 48, 63, 64, 65, 127, 150};
    for (size_t r = 0; r < COUNT_OF(rows); r++)
        for (size_t d = 0; d < COUNT_OF(depths); d++)
            for (size_t c = 0; c < COUNT_OF(columns); c++)
                test_size(rows[r], depths[d], columns[c]);
    for (size_t many = 95; many <= 99; many++)
        test_size(many, 9, 21);
    for (size_t height = 2; height <= 33; height++) /* each way to cut the rows into tiles */
        test_size(height, 3, 24);
    for (size_t c = 5; c < COUNT_OF(columns); c++) /* in blocks along the depth */
        test_size(2 + c % 7, 256 + c * c * 2, columns[c]);
    test_size(98, 513, 130); /* and prefetched */

    for (size_t c = 0; c < COUNT_OF(columns); c++)
        test_transpose(columns[c], columns[COUNT_OF(columns) - 1 - c]);
    test_direction_changes_no_bit(false);
    test_direction_changes_no_bit(true);

    for (unsigned i = 0; i < 8; i++)
        test_special_values(i & 1 ? 1 : 7, i & 2 ? 2 : 75, i & 4);
}
