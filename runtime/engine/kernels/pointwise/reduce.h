/* Reductions of float32 along one axis of a matrix. NaN propagates. */
#pragma once

#include "engine/kernels/isa.h"

#include <stddef.h>
#include <stdint.h>

enum reduce_kind {
    REDUCE_SUM,
    REDUCE_SUM_OF_MAGNITUDES,
    REDUCE_SUM_OF_SQUARES,
    REDUCE_PRODUCT,
    REDUCE_MIN,
    REDUCE_MAX,
};

/* `count` elements, `stride` elements apart. */
struct reduce_axis {
    size_t count, stride;
};

/* The stride of one of the axes is 1, and no count is 0. */
struct reduce_matrix {
    enum reduce_kind kind;
    struct reduce_axis kept, reduced;
};

struct reduce_kernels {
    /* Writes kept.count results; with `resume`, it goes on from those that `to` holds. */
    void (*run)(const struct reduce_matrix *matrix, float *to, const float *from, bool resume);

    /* The index of the first NaN, else of the first least or greatest element; `count` is not 0. */
    size_t (*find_extreme)(enum reduce_kind kind, const float *from, size_t count);

    /* The same for each column, where kept.stride is 1 and an index fits int32_t. */
    void (*find_column_extremes)(const struct reduce_matrix *matrix, int64_t *to, const float *from,
                                 bool last_wins);
};

ISA_DECLARE(struct reduce_kernels, reduce_kernels);
