#include "engine/kernels/wide/lines.h"

#include "engine/kernels/wide/doubles.h"
#include "engine/kernels/wide/loop.h"

/* Independent chains hide the latency of an addition. */
#define ACCUMULATORS 4

/* Rows of a scan that share the loading and storing of its totals. */
#define ROWS_AT_ONCE 4

/* From this width on, a scan goes row by row. */
#define WIDE_ROW 8

VEC_INLINE double sum_of_reals(const double *row, size_t length)
{
    doubles parts[ACCUMULATORS] = {0};
    size_t i = 0;
    for (; i + ACCUMULATORS * DOUBLE_LANES <= length; i += ACCUMULATORS * DOUBLE_LANES) {
        UNROLLED
        for (int part = 0; part < ACCUMULATORS; part++)
            parts[part] += doubles_load(row + i + part * DOUBLE_LANES);
    }
    doubles lanes = (parts[0] + parts[1]) + (parts[2] + parts[3]);
    for (; i + DOUBLE_LANES <= length; i += DOUBLE_LANES)
        lanes += doubles_load(row + i);
    double sum = 0;
    UNROLLED
    for (int lane = 0; lane < DOUBLE_LANES; lane++)
        sum += lanes[lane];
    for (; i < length; i++)
        sum += row[i];
    return sum;
}

/* Of the elements times `sign`. */
VEC_INLINE double greatest_of_reals(const double *row, size_t length, double sign)
{
    doubles parts[ACCUMULATORS];
    doubles_mask nans = {0};
    UNROLLED
    for (int part = 0; part < ACCUMULATORS; part++)
        parts[part] = doubles_splat(-INFINITY);
    size_t i = 0;
    for (; i + ACCUMULATORS * DOUBLE_LANES <= length; i += ACCUMULATORS * DOUBLE_LANES) {
        UNROLLED
        for (int part = 0; part < ACCUMULATORS; part++) {
            doubles x = sign * doubles_load(row + i + part * DOUBLE_LANES);
            parts[part] = doubles_max(parts[part], x);
            nans |= (doubles_mask)(x != x); /* NOLINT(misc-redundant-expression) */
        }
    }
    doubles lanes = doubles_max(doubles_max(parts[0], parts[1]), doubles_max(parts[2], parts[3]));
    double greatest = -INFINITY;
    int64_t has_nan = 0;
    UNROLLED
    for (int lane = 0; lane < DOUBLE_LANES; lane++) {
        greatest = greatest > lanes[lane] ? greatest : lanes[lane];
        has_nan |= nans[lane];
    }
    for (; i < length; i++) {
        greatest = greatest > sign * row[i] ? greatest : sign * row[i];
        has_nan |= isnan(row[i]);
    }
    return has_nan ? NAN : greatest;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and operators */
#define REAL_FOLD(name, expression)                                                                \
    static void name(void *to, const void *from, size_t rows, size_t length)                       \
    {                                                                                              \
        const double *row = from;                                                                  \
        for (size_t r = 0; r < rows; r++, row += length)                                           \
            ((double *)to)[r] = (expression);                                                      \
    }

/* The order does not matter here, so the compiler can choose it. */
#define INTEGER_FOLD(name, type, reduction, start, expression)                                     \
    static void name(void *to, const void *from, size_t rows, size_t length)                       \
    {                                                                                              \
        const type *row = from;                                                                    \
        for (size_t r = 0; r < rows; r++, row += length) {                                         \
            type total = (start);                                                                  \
            VECTORIZED_INTO(reduction, total)                                                      \
            for (size_t i = 0; i < length; i++)                                                    \
                total = (expression);                                                              \
            ((type *)to)[r] = total;                                                               \
        }                                                                                          \
    }

/* Each column by itself, with its total in a register. */
#define SCAN_COLUMNS(type, member, operation)                                                      \
    for (size_t i = 0; i < scan.width; i++) {                                                      \
        union wide total = scan.totals[i];                                                         \
        const type *from = (const type *)scan.from + i;                                            \
        type *to = (type *)scan.to + i;                                                            \
        for (ptrdiff_t row = 0; row < (ptrdiff_t)scan.rows; row++) {                               \
            union wide before = total;                                                             \
            total.member operation from[row * scan.step];                                          \
            to[row * scan.step] = (type)(scan.excludes ? before : total).member;                   \
        }                                                                                          \
        scan.totals[i] = total;                                                                    \
    }

#define SCAN(name, type, member, operation)                                                        \
    static void name(const struct column_scan *given)                                              \
    {                                                                                              \
        const struct column_scan scan = *given;                                                    \
        if (scan.width < WIDE_ROW) {                                                               \
            SCAN_COLUMNS(type, member, operation)                                                  \
            return;                                                                                \
        }                                                                                          \
        for (ptrdiff_t row = 0; row < (ptrdiff_t)scan.rows; row++) {                               \
            type *to = (type *)scan.to + row * scan.step;                                          \
            const type *from = (const type *)scan.from + row * scan.step;                          \
            if (scan.excludes) {                                                                   \
                for (size_t i = 0; i < scan.width; i++) {                                          \
                    type x = from[i];                                                              \
                    to[i] = (type)scan.totals[i].member;                                           \
                    scan.totals[i].member operation x;                                             \
                }                                                                                  \
                continue;                                                                          \
            }                                                                                      \
            VECTORIZED                                                                             \
            for (size_t i = 0; i < scan.width; i++)                                                \
                to[i] = (type)(scan.totals[i].member operation from[i]);                           \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

REAL_FOLD(sum_float64, sum_of_reals(row, length))
REAL_FOLD(min_float64, -greatest_of_reals(row, length, -1))
REAL_FOLD(max_float64, greatest_of_reals(row, length, 1))
INTEGER_FOLD(sum_32, uint32_t, +, 0, total + row[i])
INTEGER_FOLD(min_int32, int32_t, min, INT32_MAX, row[i] < total ? row[i] : total)
INTEGER_FOLD(max_int32, int32_t, max, INT32_MIN, row[i] > total ? row[i] : total)
INTEGER_FOLD(sum_64, uint64_t, +, 0, total + row[i])
INTEGER_FOLD(min_int64, int64_t, min, INT64_MAX, row[i] < total ? row[i] : total)
INTEGER_FOLD(max_int64, int64_t, max, INT64_MIN, row[i] > total ? row[i] : total)

SCAN(add_up_float64, double, real, +=)
SCAN(add_up_32, uint32_t, bits, +=)
SCAN(add_up_64, uint64_t, bits, +=)
SCAN(multiply_up_float64, double, real, *=)
SCAN(multiply_up_64, uint64_t, bits, *=)

/* Some rows of float32, from `first` on. A compiler's own loop would spend more on shuffling the
 * halves of vectors than on converting them. */
VEC_INLINE void scan_float_rows(struct column_scan scan, ptrdiff_t first, int rows, bool multiplies)
{
    const float *from = (const float *)scan.from + first * scan.step;
    float *to = (float *)scan.to + first * scan.step;
    ptrdiff_t i = 0;
    for (; !scan.excludes && i + DOUBLE_LANES <= (ptrdiff_t)scan.width; i += DOUBLE_LANES) {
        doubles totals = doubles_load(&scan.totals[i].real);
        UNROLLED
        for (int row = 0; row < rows; row++) {
            doubles x = doubles_load_floats(from + row * scan.step + i);
            totals = multiplies ? totals * x : totals + x;
            doubles_store_floats(to + row * scan.step + i, totals);
        }
        doubles_store(&scan.totals[i].real, totals);
    }
    for (; i < (ptrdiff_t)scan.width; i++) {
        for (int row = 0; row < rows; row++) {
            double before = scan.totals[i].real, x = from[row * scan.step + i];
            scan.totals[i].real = multiplies ? before * x : before + x;
            to[row * scan.step + i] = (float)(scan.excludes ? before : scan.totals[i].real);
        }
    }
}

VEC_INLINE void scan_floats(struct column_scan scan, bool multiplies)
{
    ptrdiff_t row = 0;
    for (; row + ROWS_AT_ONCE <= (ptrdiff_t)scan.rows; row += ROWS_AT_ONCE)
        scan_float_rows(scan, row, ROWS_AT_ONCE, multiplies);
    for (; row < (ptrdiff_t)scan.rows; row++)
        scan_float_rows(scan, row, 1, multiplies);
}

static void add_up_float32(const struct column_scan *given)
{
    const struct column_scan scan = *given;
    if (scan.width >= WIDE_ROW)
        return scan_floats(scan, false);
    SCAN_COLUMNS(float, real, +=)
}

static void multiply_up_float32(const struct column_scan *given)
{
    const struct column_scan scan = *given;
    if (scan.width >= WIDE_ROW)
        return scan_floats(scan, true);
    SCAN_COLUMNS(float, real, *=)
}

static const struct {
    fold_kernel *folds[REDUCE_MAX + 1];
    scan_kernel *scans[2];
} by_type[RINGSIDE_BFLOAT16 + 1] = {
    [RINGSIDE_FLOAT32] = {.scans = {add_up_float32, multiply_up_float32}},
    [RINGSIDE_FLOAT64] =
        {{[REDUCE_SUM] = sum_float64, [REDUCE_MIN] = min_float64, [REDUCE_MAX] = max_float64},
         {add_up_float64, multiply_up_float64}},
    [RINGSIDE_INT32] = {{[REDUCE_SUM] = sum_32, [REDUCE_MIN] = min_int32, [REDUCE_MAX] = max_int32},
                        {add_up_32}},
    [RINGSIDE_INT64] = {{[REDUCE_SUM] = sum_64, [REDUCE_MIN] = min_int64, [REDUCE_MAX] = max_int64},
                        {add_up_64, multiply_up_64}},
};

static fold_kernel *find_fold(enum reduce_kind kind, ringside_type type)
{
    return by_type[type].folds[kind];
}

static scan_kernel *find_scan(bool multiplies, ringside_type type)
{
    return by_type[type].scans[multiplies];
}

const struct line_kernels ISA_NAME(line_kernels) = {find_fold, find_scan};
