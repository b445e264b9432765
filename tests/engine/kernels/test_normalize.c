#include "support.h"

#include "base/checked.h"
#include "engine/kernels/normalize/normalize.h"
#include "engine/kernels/normalize/softmax.h"

#include <math.h>

static void check_softmax_line(const float *y, const float *x, size_t length, size_t stride,
                               bool logarithm)
{
    double total = 0;
    for (size_t i = 0; i < length; i++)
        total += exp(x[i * stride]);
    for (size_t i = 0; i < length; i++) {
        double expected = logarithm ? x[i * stride] - log(total) : exp(x[i * stride]) / total;
        double tolerance = 4e-6 * (logarithm ? 1 : expected);
        if (!expect(close_to(y[i * stride], expected, tolerance),
                    "softmax of %zu, stride %zu: [%zu] is %g, not %g", length, stride, i,
                    y[i * stride], expected))
            return;
    }
}

static void test_softmax(size_t rows, size_t length, bool logarithm)
{
    float *x = random_floats(rows * length), *y = random_floats(rows * length);
    for (size_t i = 0; i < rows * length; i++)
        x[i] = 8 * x[i] - 200;
    if (rows > 2) {
        x[length - 1] = -INFINITY;
        x[2 * length - 1] = NAN;
    }
    ISA_TABLE(softmax_kernels)->along_rows(y, x, rows, length, logarithm);
    for (size_t row = 0; row < rows; row++)
        check_softmax_line(y + row * length, x + row * length, length, 1, logarithm);

    ISA_TABLE(softmax_kernels)->along_columns(y, x, rows, length, logarithm);
    for (size_t column = 0; column < length; column++)
        check_softmax_line(y + column, x + column, rows, length, logarithm);
}

static void test_mask(size_t length)
{
    float *scores = random_floats(length), *mask = random_floats(length);
    for (size_t i = 0; i < length; i++)
        scores[i] = (float)i;
    ISA_TABLE(softmax_kernels)->add_mask(scores, mask, length);
    for (size_t i = 0; i < length; i++)
        expect(scores[i] == (float)i + mask[i], "mask of %zu: [%zu] is %g", length, i, scores[i]);
}

static void check_standardized_row(const struct standardization *how, const float *y,
                                   const float *x, size_t first)
{
    double mean = 0, variance = 0;
    for (size_t i = first; how->centers && i < first + how->length; i++)
        mean += x[i] / (double)how->length;
    for (size_t i = first; i < first + how->length; i++)
        variance += (x[i] - mean) * (x[i] - mean) / (double)how->length;
    for (size_t i = first; i < first + how->length; i++) {
        size_t index = i / how->span % how->count;
        double expected = (x[i] - mean) / sqrt(variance + how->epsilon) * how->scale[index] +
                          (how->bias ? how->bias[index] : 0);
        if (!expect(close_to(y[i], expected, 1e-5), "standardizing %zu x %zu: [%zu] is %g, not %g",
                    how->rows, how->length, i, y[i], expected))
            return;
    }
}

static void test_standardize(size_t rows, size_t length, size_t span, bool centers)
{
    size_t count = 2 * length / span;
    struct standardization how = {
        .rows = rows,
        .length = length,
        .epsilon = 0.01f,
        .centers = centers,
        .scale = random_floats(count),
        .bias = centers ? random_floats(count) : NULL,
        .span = span,
        .count = count,
    };
    float *x = random_floats(rows * length), *y = random_floats(rows * length);
    ISA_TABLE(normalize_kernels)->standardize(&how, y, x);
    for (size_t row = 0; row < rows; row++)
        check_standardized_row(&how, y, x, row * length);
}

TEST_EACH_ISA(test_sizes)
{
    static const size_t rows[] = {1, 3, 4, 9, 16, 19};
    static const size_t lengths[] = {1, 2, 3, 4, 7, 8, 15, 16, 17, 33, 64, 67, 257, 1030};
    for (size_t r = 0; r < COUNT_OF(rows); r++) {
        for (size_t l = 0; l < COUNT_OF(lengths); l++) {
            for (int variant = 0; variant < 2; variant++) {
                test_softmax(rows[r], lengths[l], variant);
                test_standardize(rows[r], lengths[l], 1, variant);
                test_standardize(rows[r], lengths[l], lengths[l], variant);
            }
            test_mask(lengths[l]);
            release_floats();
        }
    }
}
