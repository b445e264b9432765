/* Products with weights in 16 and 8 bits, against plain sums. */
#include "support.h"

#include "base/half.h"
#include "engine/kernels/matrix/narrow.h"

static float weight_at(const struct narrow_source *source, size_t k, size_t column)
{
    size_t at = k * source->depth_stride + column * source->column_stride;
    if (source->layout == MATRIX_INT8)
        return (float)(((const uint8_t *)source->elements)[at] - source->zeros[column]) *
               source->scales[column];
    float weight = ((const float *)source->elements)[at];
    return source->layout == MATRIX_FLOAT16 ? float16_to_float(float16_from_float(weight))
                                            : bfloat16_to_float(bfloat16_from_float(weight));
}

static void check_product(enum matrix_layout layout, size_t rows, size_t depth, size_t columns)
{
    struct narrow_source source = {
        .layout = layout,
        .depth = depth,
        .columns = columns,
        .depth_stride = columns,
        .column_stride = 1,
        .elements = random_floats(depth * columns),
        .scales = random_floats(columns),
        .zeros = (const uint8_t *)random_floats(columns),
        .scale_stride = 1,
        .zero_stride = 1,
    };
    float *packed = random_floats(narrow_bytes(layout, depth, columns) / sizeof(float));
    CHECK(narrow_pack(packed, &source) == 0);
    struct matrix_product product = {
        .rows = rows,
        .columns = columns,
        .depth = depth,
        .a = random_floats(rows * depth),
        .a_stride = depth,
        .b = packed,
        .b_layout = layout,
        .c = random_floats(rows * columns),
        .c_stride = columns,
        .column_bias = random_floats(columns),
        .backwards = columns % 2,
        .has_many_zeros = rows == 2,
    };
    matrix_multiply(&product);
    for (size_t at = 0; at < rows * columns; at++) {
        double sum = product.column_bias[at % columns];
        for (size_t k = 0; k < depth; k++)
            sum +=
                (double)product.a[at / columns * depth + k] * weight_at(&source, k, at % columns);
        CHECK(close_to(product.c[at], sum, layout == MATRIX_INT8 ? 1e-3 : 1e-5));
    }
    release_floats();
}

TEST_EACH_ISA(sums_are_right_around_every_tile)
{
    static const size_t heights[] = {1, 2, 3, 8, 13}, widths[] = {1, 63, 64, 65, 149, 256};
    for (enum matrix_layout layout = MATRIX_FLOAT16; layout <= MATRIX_INT8; layout++)
        for (size_t i = 0; i < COUNT(heights); i++)
            for (size_t j = 0; j < COUNT(widths); j++)
                check_product(layout, heights[i], 19, widths[j]);
}
