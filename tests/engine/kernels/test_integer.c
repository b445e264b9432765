/* Products of bytes against plain sums, with and without dot-product instructions. */
#include "support.h"

#include "engine/kernels/integer/product.h"

#include <math.h>
#include <string.h>

/* They end at an unmapped page. */
static uint8_t *random_bytes(size_t count)
{
    float *floats = random_floats(count);
    uint8_t *bytes = (uint8_t *)(floats + count) - count;
    for (size_t i = count; i-- > 0;)
        bytes[i] = (uint8_t)(int)(floats[i] * 1000);
    return bytes;
}

static int level(uint8_t byte, const struct zero_points *zeros)
{
    return zeros->flip ? (int8_t)byte : byte;
}

static int centered(uint8_t byte, const struct zero_points *zeros, size_t index)
{
    return level(byte, zeros) - level(zeros->levels[index * zeros->stride], zeros);
}

static bool is_right(const struct integer_product *product, const uint8_t *b, size_t row,
                     size_t column)
{
    int32_t sum = product->offsets ? product->offsets[column] : 0;
    for (size_t k = 0; k < product->depth; k++)
        sum += centered(product->a[row * product->depth + k], &product->a_zeros, row) *
               centered(b[k * product->columns + column], &product->b_zeros, column);
    size_t at = row * product->c_row_stride + column * product->c_column_stride;
    if (!product->scales)
        return ((const int32_t *)product->c)[at] == sum;
    float x = (float)sum * product->scales[column * product->scale_stride] + product->bias[column];
    const struct requantization *levels = product->levels;
    if (levels)
        x = fminf(fmaxf(rintf(x / levels->scale) + levels->zero, levels->lowest),
                  levels->lowest + UINT8_MAX);
    if (levels && levels->in_bytes)
        return ((const uint8_t *)product->c)[at] == (uint8_t)(int)x;
    return ((const float *)product->c)[at] == x;
}

static size_t count_wrong(void (*multiply)(const struct integer_product *),
                          const struct integer_product *product, const uint8_t *b)
{
    size_t count = product->rows * product->columns, wrong = 0;
    memset(product->c, 0xff, count * integer_result_bytes(product));
    multiply(product);
    for (size_t i = 0; i < count; i++)
        wrong += !is_right(product, b, i / product->columns, i % product->columns);
    return wrong;
}

/* Gives the product its packed B, its C and its scratch. */
static void check_operands(struct integer_product product, const uint8_t *b)
{
    size_t rows = product.rows, columns = product.columns, depth = product.depth;
    uint8_t *packed = random_bytes(integer_packed_bytes(depth, columns));
    integer_pack(
        &(struct integer_packing){depth, columns, columns, 1, 1, product.b_zeros.flip, true},
        packed, b);
    product.b = packed;
    product.c = random_bytes(rows * columns * integer_result_bytes(&product));
    product.scratch = random_bytes(integer_scratch_rows(rows) * integer_scratch_pitch(depth));

    const struct integer_products *kernels = ISA_TABLE(integer_products);
    CHECK(count_wrong(kernels->multiply_pairs, &product, b) == 0);
    if (kernels->has_dot_products())
        CHECK(count_wrong(kernels->multiply_dots, &product, b) == 0);
    release_floats();
}

/* Draws all but one in `rarity` of the levels to within `reach` of `centre`, as unsigned ones. */
static uint8_t *gathered_bytes(size_t count, uint8_t flip, int centre, int reach, size_t rarity)
{
    uint8_t *bytes = random_bytes(count);
    for (size_t i = 0; i < count; i++)
        if (i % rarity != rarity / 2)
            bytes[i] = (uint8_t)(centre + bytes[i] % (2 * reach) - reach) ^ flip;
    return bytes;
}

/* The bits of `form` choose among the options. With its levels gathered, x86 takes runs. */
static void check_product(size_t rows, size_t columns, size_t depth, unsigned form, bool gathers)
{
    struct integer_product product = {
        .rows = rows,
        .columns = columns,
        .depth = depth,
        .a_zeros = {random_bytes(rows), form & 1, form & 2 ? BYTE_SIGN : 0},
        .b_zeros = {random_bytes(columns), form >> 2 & 1, form & 8 ? BYTE_SIGN : 0},
        .c_row_stride = form & 16 ? 1 : columns,
        .c_column_stride = form & 16 ? rows : 1,
    };
    struct requantization levels = {form & 1 ? 1 : 97.3f, 7, form & 2 ? INT8_MIN : 0, form & 256};
    if (form & 32) {
        int32_t *offsets = (int32_t *)random_floats(columns);
        for (size_t i = 0; i < columns; i++)
            offsets[i] = 500 - 77 * (int32_t)i;
        product.offsets = offsets;
        product.scales = random_floats(columns);
        product.scale_stride = form >> 6 & 1;
        product.bias = random_floats(columns);
        product.levels = form & 128 ? &levels : NULL;
    }
    int centre = 40 + (int)(form % 177), reach = 24 << form % 3;
    product.a = gathered_bytes(rows * depth, product.a_zeros.flip, centre, 40, gathers ? 89 : 1);
    check_operands(product, gathered_bytes(depth * columns, product.b_zeros.flip, BYTE_SIGN, reach,
                                           gathers ? 101 : 1));
}

TEST_EACH_ISA(sums_are_exact_around_every_tile)
{
    static const size_t heights[] = {1, 3, 4, 9, 33}, widths[] = {1, 15, 16, 33, 65, 145},
                        depths[] = {0, 1, 7, 64, 67};
    unsigned form = 0;
    for (size_t i = 0; i < sizeof heights / sizeof *heights; i++)
        for (size_t j = 0; j < sizeof widths / sizeof *widths; j++)
            for (size_t k = 0; k < sizeof depths / sizeof *depths; k++)
                check_product(heights[i], widths[j], depths[k], form += 37, false);
}

TEST_EACH_ISA(sums_are_exact_where_few_levels_lie_far_out)
{
    static const size_t heights[] = {1, 4, 11, 34}, widths[] = {16, 49, 130},
                        depths[] = {17, 32, 63, 97, 200};
    unsigned form = 0;
    for (size_t i = 0; i < sizeof heights / sizeof *heights; i++)
        for (size_t j = 0; j < sizeof widths / sizeof *widths; j++)
            for (size_t k = 0; k < sizeof depths / sizeof *depths; k++)
                check_product(heights[i], widths[j], depths[k], form += 37, true);
}

TEST_EACH_ISA(rows_need_no_staging_where_the_weights_zero_is_0)
{
    enum { ROWS = 43, COLUMNS = 117 };
    for (unsigned form = 0; form < 32; form++) {
        size_t depth = form & 1 ? 68 : 69;
        uint8_t b_flip = form & 2 ? BYTE_SIGN : 0, *zeros = random_bytes(COLUMNS);
        memset(zeros, b_flip ^ BYTE_SIGN, COLUMNS);
        zeros[COLUMNS - 1] += form >> 2 & 1;
        bool has_slack = form & 8;
        check_operands(
            (struct integer_product){ROWS, COLUMNS, depth,
                                     random_bytes(ROWS * depth + has_slack * INTEGER_QUAD),
                                     .a_zeros = {random_bytes(ROWS), 1, form & 16 ? BYTE_SIGN : 0},
                                     .b_zeros = {zeros, 1, b_flip}, .c_row_stride = COLUMNS,
                                     .c_column_stride = 1, .a_has_slack = has_slack},
            random_bytes(depth * COLUMNS));
    }
}

/* The middle row, which sets the base, is all `mean`. Of the others, the first has one pair of
 * `level`, and the rest have `level` throughout or not at all. */
static void check_bounds(uint8_t mean, uint8_t level, bool throughout, const int8_t *weights)
{
    enum { ROWS = 5, COLUMNS = 32, DEPTH = 128 };
    static const uint8_t zero = 0;
    uint8_t *a = random_bytes((size_t)ROWS * DEPTH), *b = random_bytes((size_t)DEPTH * COLUMNS);
    for (int i = 0; i < ROWS * DEPTH; i++)
        a[i] = i < 2 || (throughout && i / DEPTH != ROWS / 2) ? level : mean;
    memset(b, weights[1], (size_t)DEPTH * COLUMNS);
    memset(b, weights[0], COLUMNS);
    check_operands((struct integer_product){ROWS, COLUMNS, DEPTH, a, .a_zeros = {&zero},
                                            .b_zeros = {&zero, .flip = BYTE_SIGN},
                                            .c_row_stride = COLUMNS, .c_column_stride = 1},
                   b);
}

TEST_EACH_ISA(sums_are_exact_at_the_bounds_of_pairs_and_runs)
{
    /* The first and the others: just within each bound on weights, and just beyond it. */
    static const int8_t weights[][2] = {{-128, -128}, {127, 127}, {64, 64},   {65, 64},
                                        {-65, -64},   {66, 64},   {67, 64},   {-67, -64},
                                        {34, 32},     {35, 32},   {-35, -32}, {127, -128}};
    static const uint8_t levels[][2] = {{0, 127},   {0, 128}, {0, 129},   {0, 255},
                                        {255, 255}, {255, 0}, {128, 192}, {128, 193}};
    for (size_t i = 0; i < sizeof weights / sizeof *weights; i++) {
        for (size_t j = 0; j < sizeof levels / sizeof *levels; j++) {
            check_bounds(levels[j][0], levels[j][1], false, weights[i]);
            check_bounds(levels[j][0], levels[j][1], true, weights[i]);
        }
    }
}

TEST_EACH_ISA(rows_can_start_and_end_with_zeros)
{
    enum { ROWS = 17, COLUMNS = 16, DEPTH = 173 };
    static const uint8_t zero = 3;
    uint8_t *a = gathered_bytes((size_t)ROWS * DEPTH, 0, 40, 40, 89);
    for (size_t row = 0; row < ROWS; row++) {
        memset(a + row * DEPTH, 0, 7 * row);
        memset(a + (row + 1) * DEPTH - 6 * row, 0, 6 * row);
    }
    check_operands((struct integer_product){ROWS, COLUMNS, DEPTH, a, .a_zeros = {&zero},
                                            .b_zeros = {&zero}, .c_row_stride = COLUMNS,
                                            .c_column_stride = 1},
                   random_bytes((size_t)DEPTH * COLUMNS));
}

static void check_depthwise(size_t rows, size_t columns, size_t depth, unsigned form)
{
    uint8_t *a = random_bytes(rows * depth * columns + INTEGER_PANEL);
    uint8_t *b = random_bytes(depth * columns);
    uint8_t *packed = random_bytes(integer_packed_bytes(depth, columns));
    int32_t *c = (int32_t *)random_floats(rows * columns);
    struct integer_product product = {
        rows,
        columns,
        depth,
        a,
        packed,
        .a_zeros = {random_bytes(1), 0, form & 1 ? BYTE_SIGN : 0},
        .b_zeros = {random_bytes(columns), form >> 1 & 1, form & 4 ? BYTE_SIGN : 0},
        .c = c,
        .c_row_stride = columns,
        .c_column_stride = 1,
    };
    integer_pack(
        &(struct integer_packing){depth, columns, columns, 1, 1, product.b_zeros.flip, true},
        packed, b);
    ISA_TABLE(integer_products)->multiply_depthwise(&product);
    size_t wrong = 0;
    for (size_t i = 0; i < rows * columns; i++) {
        size_t row = i / columns, column = i % columns;
        int32_t sum = 0;
        for (size_t k = 0; k < depth; k++)
            sum += centered(a[(row * depth + k) * columns + column], &product.a_zeros, 0) *
                   centered(b[k * columns + column], &product.b_zeros, column);
        wrong += c[i] != sum;
    }
    CHECK(wrong == 0);
    release_floats();
}

TEST_EACH_ISA(depthwise_sums_are_exact)
{
    static const size_t heights[] = {1, 8, 19, 32}, widths[] = {3, 16, 41};
    unsigned form = 0;
    for (size_t i = 0; i < sizeof heights / sizeof *heights; i++)
        for (size_t j = 0; j < sizeof widths / sizeof *widths; j++, form++)
            check_depthwise(heights[i], widths[j], 1 + form * 2, form);
}
