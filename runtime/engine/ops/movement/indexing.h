/* What the Gather and Scatter families share. Every index is read once, and then checked. */
#pragma once

#include "engine/ops/elementwise/wide.h"
#include "engine/ops/movement/movement.h"

/* GatherElements and ScatterElements: the index at each position replaces one coordinate. */
struct element_indexing {
    size_t length, stride; /* of the data's indexed axis */
    size_t row_length, column_stride;
    struct strided_range
        rows; /* where the rows of indices start in the data, but for the indexed axis */
};

/* The data is input 0, and the indices are input 1. */
int plan_element_indexing(const struct op_prepare *prepare, struct element_indexing *plan);

/* The offsets in the data that `count` indices name, from number `first` on. Fails with -EDOM. */
int locate_elements(const struct element_indexing *plan, const struct tensor *indices, size_t first,
                    size_t count, size_t *offsets, struct error *error);

/* GatherND and ScatterND: the shape of the slices that input 1's tuples name in input 0, after its
 * first `batch_rank` axes. */
int tuple_slices_shape(const struct shape_query *query, int64_t batch_rank, ringside_shape *slices);

/* Appends dims[first] to dims[end - 1] of `from`. Fails if the rank becomes too high. */
int append_dims(ringside_shape *shape, const ringside_shape *from, int first, int end,
                struct error *error);
