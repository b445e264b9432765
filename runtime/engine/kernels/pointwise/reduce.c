#include "engine/kernels/pointwise/reduce.h"

#include "engine/kernels/rows.h"

#include <math.h>

/* Independent chains hide the latency of an addition. */
#define ACCUMULATORS 4

VEC_INLINE vec identity(enum reduce_kind kind)
{
    if (kind == REDUCE_MIN || kind == REDUCE_MAX)
        return vec_splat(kind == REDUCE_MIN ? INFINITY : -INFINITY);
    return vec_splat(kind == REDUCE_PRODUCT ? 1 : 0);
}

/* Of two partial results. */
VEC_INLINE vec merge(enum reduce_kind kind, vec a, vec b)
{
    if (kind == REDUCE_MIN)
        return vec_min_or_nan(a, b);
    if (kind == REDUCE_MAX)
        return vec_max_or_nan(a, b);
    return kind == REDUCE_PRODUCT ? a * b : a + b;
}

/* The element comes first: the NaN test in merge() is then off the chain of dependencies. */
VEC_INLINE vec absorb(enum reduce_kind kind, vec partial, vec x)
{
    if (kind == REDUCE_SUM_OF_SQUARES)
        return vec_fma(x, x, partial);
    return merge(kind, kind == REDUCE_SUM_OF_MAGNITUDES ? vec_abs(x) : x, partial);
}

VEC_INLINE float merge_lanes(enum reduce_kind kind, vec partial)
{
    if (kind == REDUCE_MIN || kind == REDUCE_MAX) {
        if (vec_mask_bits(vec_is_nan(partial)))
            return NAN;
        return kind == REDUCE_MAX ? vec_largest(partial) : -vec_largest(-partial);
    }
    if (kind != REDUCE_PRODUCT)
        return vec_sum(partial);
    float lanes[VEC_WIDTH], product = 1;
    vec_store(lanes, partial);
    for (int i = 0; i < VEC_WIDTH; i++)
        product *= lanes[i];
    return product;
}

VEC_INLINE float reduce_row(enum reduce_kind kind, vec partial, const float *from, size_t count)
{
    size_t i = 0;
    if (count >= ACCUMULATORS * VEC_WIDTH) {
        vec parts[ACCUMULATORS];
        UNROLLED
        for (int part = 0; part < ACCUMULATORS; part++)
            parts[part] = identity(kind);
        for (; i + ACCUMULATORS * VEC_WIDTH <= count; i += ACCUMULATORS * VEC_WIDTH) {
            UNROLLED
            for (int part = 0; part < ACCUMULATORS; part++)
                parts[part] = absorb(kind, parts[part], vec_load(from + i + part * VEC_WIDTH));
        }
        UNROLLED
        for (int part = 0; part < ACCUMULATORS; part++)
            partial = merge(kind, partial, parts[part]);
    }
    for (; i + VEC_WIDTH <= count; i += VEC_WIDTH)
        partial = absorb(kind, partial, vec_load(from + i));
    if (i < count)
        partial = absorb(kind, partial, vec_load_first_or(from + i, count - i, identity(kind)));
    return merge_lanes(kind, partial);
}

/* `width` vectors side by side, of `lanes` columns each. */
VEC_INLINE void reduce_columns(enum reduce_kind kind, int width, size_t lanes, float *to,
                               const float *from, struct reduce_axis rows, bool resume)
{
    vec parts[ACCUMULATORS];
    UNROLLED
    for (int i = 0; i < width; i++)
        parts[i] = resume ? vec_load_first(to + i * VEC_WIDTH, lanes) : identity(kind);
    for (size_t row = 0; row < rows.count; row++) {
        UNROLLED
        for (int i = 0; i < width; i++) {
            const float *at = from + row * rows.stride + i * VEC_WIDTH;
            parts[i] = absorb(kind, parts[i], width > 1 ? vec_load(at) : vec_load_first(at, lanes));
        }
    }
    UNROLLED
    for (int i = 0; i < width; i++)
        vec_store_first(to + i * VEC_WIDTH, parts[i], lanes);
}

/* For a kind that adds. */
VEC_INLINE vec add_up_block(enum reduce_kind kind, const float *from, size_t stride, size_t length)
{
    vec parts[VEC_WIDTH] = {0};
    for (size_t i = 0; i < length; i += VEC_WIDTH) {
        size_t lanes = vec_lanes(length - i);
        UNROLLED
        for (int r = 0; r < VEC_WIDTH; r++)
            parts[r] = absorb(kind, parts[r], vec_load_first(from + r * stride + i, lanes));
    }
    return reduce_rows(parts, VEC_WIDTH, false);
}

VEC_INLINE void reduce(enum reduce_kind kind, const struct reduce_matrix *matrix, float *to,
                       const float *from, bool resume)
{
    struct reduce_axis kept = matrix->kept, reduced = matrix->reduced;
    size_t i = 0;
    if (reduced.stride == 1) {
        bool adds = kind < REDUCE_PRODUCT;
        for (; adds && takes_block(kept.count - i, reduced.count); i += VEC_WIDTH) {
            vec sums = add_up_block(kind, from + i * kept.stride, kept.stride, reduced.count);
            vec_store(to + i, resume ? sums + vec_load(to + i) : sums);
        }
        for (; i < kept.count; i++) {
            vec start = resume ? vec_load_first_or(to + i, 1, identity(kind)) : identity(kind);
            to[i] = reduce_row(kind, start, from + i * kept.stride, reduced.count);
        }
        return;
    }
    for (; i + ACCUMULATORS * VEC_WIDTH <= kept.count; i += ACCUMULATORS * VEC_WIDTH)
        reduce_columns(kind, ACCUMULATORS, VEC_WIDTH, to + i, from + i, reduced, resume);
    for (; i < kept.count; i += VEC_WIDTH)
        reduce_columns(kind, 1, vec_lanes(kept.count - i), to + i, from + i, reduced, resume);
}

static void run(const struct reduce_matrix *matrix, float *to, const float *from, bool resume)
{
    switch (matrix->kind) {
    case REDUCE_SUM:
        return reduce(REDUCE_SUM, matrix, to, from, resume);
    case REDUCE_SUM_OF_MAGNITUDES:
        return reduce(REDUCE_SUM_OF_MAGNITUDES, matrix, to, from, resume);
    case REDUCE_SUM_OF_SQUARES:
        return reduce(REDUCE_SUM_OF_SQUARES, matrix, to, from, resume);
    case REDUCE_PRODUCT:
        return reduce(REDUCE_PRODUCT, matrix, to, from, resume);
    case REDUCE_MIN:
        return reduce(REDUCE_MIN, matrix, to, from, resume);
    case REDUCE_MAX:
        return reduce(REDUCE_MAX, matrix, to, from, resume);
    }
}

static size_t find_extreme(enum reduce_kind kind, const float *from, size_t count)
{
    float extreme;
    run(&(struct reduce_matrix){kind, {1, count}, {count, 1}}, &extreme, from, false);
    for (size_t i = 0; i < count; i += VEC_WIDTH) {
        size_t lanes = vec_lanes(count - i);
        vec x = vec_load_first(from + i, lanes);
        unsigned found =
            vec_mask_bits(isnan(extreme) ? vec_is_nan(x) : vec_equal(x, vec_splat(extreme)));
        found &= (1u << lanes) - 1;
        if (found)
            return i + (size_t)__builtin_ctz(found);
    }
    return 0; /* the elements were changed meanwhile */
}

/* An index lies in the bits of a lane. The last row to be visited wins. */
static void find_column_extremes(const struct reduce_matrix *matrix, int64_t *to, const float *from,
                                 bool last_wins)
{
    enum { WIDEST = 256 };
    struct reduce_axis rows = matrix->reduced;
    for (size_t first = 0; first < matrix->kept.count; first += WIDEST) {
        size_t width = matrix->kept.count - first < WIDEST ? matrix->kept.count - first : WIDEST;
        float extremes[WIDEST];
        vec winners[WIDEST / VEC_WIDTH] = {0};
        run(&(struct reduce_matrix){matrix->kind, {width, 1}, rows}, extremes, from + first, false);
        for (size_t visited = 0; visited < rows.count; visited++) {
            size_t row = last_wins ? visited : rows.count - 1 - visited;
            vec index = vec_from_bits((vec_int){0} + (int32_t)row);
            for (size_t i = 0; i < width; i += VEC_WIDTH) {
                size_t lanes = vec_lanes(width - i);
                vec x = vec_load_first(from + row * rows.stride + first + i, lanes);
                vec *winner = &winners[i / VEC_WIDTH];
                vec kept = vec_select(vec_is_nan(x), index, *winner);
                *winner =
                    vec_select(vec_equal(x, vec_load_first(extremes + i, lanes)), index, kept);
            }
        }
        int32_t indices[WIDEST];
        memcpy(indices, winners, sizeof indices);
        for (size_t i = 0; i < width; i++)
            to[first + i] = indices[i];
    }
}

const struct reduce_kernels ISA_NAME(reduce_kernels) = {
    .run = run,
    .find_extreme = find_extreme,
    .find_column_extremes = find_column_extremes,
};
