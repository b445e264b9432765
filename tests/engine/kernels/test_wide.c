/* The kernels for types other than float32, against the C library and plain loops. */
#include "support.h"

#include "engine/kernels/wide/wide.h"

#include <float.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static double *random_doubles(size_t count)
{
    const float *values = random_floats(count);
    double *doubles = (double *)random_floats(2 * count);
    for (size_t i = 0; i < count; i++)
        doubles[i] = values[i] / 3.0;
    return doubles;
}

static void test_product(size_t rows, size_t depth, size_t columns, bool transpose_a,
                         bool transpose_b)
{
    struct wide_product p = {
        .rows = rows,
        .columns = columns,
        .depth = depth,
        .a = random_doubles(rows * depth),
        .b = random_doubles(depth * columns),
        .c = random_doubles(rows * columns),
        .a_row_stride = transpose_a ? 1 : depth,
        .a_depth_stride = transpose_a ? rows : 1,
        .b_depth_stride = transpose_b ? 1 : columns,
        .b_column_stride = transpose_b ? depth : 1,
    };
    ISA_TABLE(wide_products)->multiply(&p);
    for (size_t i = 0; i < rows * columns; i++) {
        double sum = 0;
        for (size_t k = 0; k < depth; k++)
            sum += p.a[i / columns * p.a_row_stride + k * p.a_depth_stride] *
                   p.b[i % columns * p.b_column_stride + k * p.b_depth_stride];
        if (!expect(close_to(p.c[i], sum, 1e-14), "%zu x %zu x %zu, transposed %d %d: %g, not %g",
                    rows, depth, columns, transpose_a, transpose_b, p.c[i], sum))
            break;
    }
    release_floats();
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double elu(double x)
{
    return x < 0 ? expm1(x) : x;
}

static void test_function(enum activation_kind kind, double (*reference)(double))
{
    enum { COUNT = 1001 };
    static const double special[] = {0,   -0.0,  1e-300, -1e-20,   709.7,     709.8, -708,
                                     750, -1000, 1e300,  INFINITY, -INFINITY, NAN};
    union wide x[COUNT], y[COUNT];
    const double *random = random_doubles(COUNT);
    for (size_t i = 0; i < COUNT; i++)
        x[i].real = i < COUNT_OF(special) ? special[i] : ldexp(random[i], (int)(i % 24) - 12);
    struct chain_step step = {OPERATION_ACTIVATE, .activation = {kind, 1, 0}};
    ISA_TABLE(wide_arithmetic)
        ->evaluate(&step, WIDE_REAL, y, (const union wide *[]){x, x, x}, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        double expected = reference(x[i].real);
        double tolerance = isfinite(expected) ? 4 * DBL_EPSILON * fabs(expected) : 0;
        expect(close_to(y[i].real, expected, tolerance), "function %d of %.17g is %.17g, not %.17g",
               kind, x[i].real, y[i].real, expected);
    }
    release_floats();
}

/* Each value comes both in a vector and in the remainder. */
static void test_casts_beyond_the_range(void)
{
    enum { COUNT = 77 };
    static const struct {
        double real;
        int32_t narrow;
        int64_t wide;
    } cases[] = {{-2.9, -2, -2},
                 {3e9, INT32_MAX, 3000000000},
                 {-3e9, INT32_MIN, -3000000000},
                 {0x1p63, INT32_MAX, INT64_MAX},
                 {INFINITY, INT32_MAX, INT64_MAX},
                 {-INFINITY, INT32_MIN, INT64_MIN},
                 {NAN, 0, 0}};
    union wide values[COUNT];
    int32_t narrow[COUNT];
    int64_t wide[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        values[i].real = cases[i % COUNT_OF(cases)].real;
    ISA_TABLE(wide_casts)->store(RINGSIDE_INT32, narrow, 0, values, WIDE_REAL, COUNT);
    ISA_TABLE(wide_casts)->store(RINGSIDE_INT64, wide, 0, values, WIDE_REAL, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        expect(narrow[i] == cases[i % COUNT_OF(cases)].narrow &&
                   wide[i] == cases[i % COUNT_OF(cases)].wide,
               "%g became %d and %lld", values[i].real, narrow[i], (long long)wide[i]);
}

TEST_EACH_ISA(test_wide)
{
    static const size_t rows[] = {1, 4, 7}, depths[] = {0, 1, 8, 19};
    static const size_t columns[] = {1, 3, 4, 8, 9, 31, 32, 33, 64, 67};
    for (size_t r = 0; r < COUNT_OF(rows); r++)
        for (size_t d = 0; d < COUNT_OF(depths); d++)
            for (size_t c = 0; c < COUNT_OF(columns); c++)
                for (int transposed = 0; transposed < 4; transposed++)
                    test_product(rows[r], depths[d], columns[c], transposed & 1, transposed & 2);
    test_product(18, 300, 37, false, false); /* which copies B in strips */
    test_product(18, 0, 37, true, false);
    test_function(ACTIVATION_EXP, exp);
    test_function(ACTIVATION_TANH, tanh);
    test_function(ACTIVATION_SIGMOID, sigmoid);
    test_function(ACTIVATION_ELU, elu);
    test_casts_beyond_the_range();
}
