/* How an operator does work ahead: a piece at a time, and for several keys at once. Each key gets
 * the bits that run() gives it, however the pieces are grouped and whoever else is in the batch. */
#pragma once

#include "engine/kernels/matrix/matrix.h"
#include "engine/ops/cost.h"
#include "engine/ops/op.h"

struct op_batch {
    /* From 1 to MATRIX_MAX_BATCH keys. An operator can lower it, to advance only the first ones. */
    size_t count;

    /* Where they all are. It starts at 0 and only rises; the operator gives it its meaning. What a
     * later piece needs of an earlier one lies in the key's outputs and scratch. */
    size_t piece;
    size_t limit; /* where other keys wait for these */

    double effort; /* that is left of this slice; can be infinite */

    /* The node's call, with one key's tensors and scratch until this is called again. */
    const struct op_call *(*call)(const struct op_batch *batch, size_t key);
};

/* Takes that much from the slice, or else ends it. Its first work is never refused. */
static inline bool batch_spend(struct op_batch *batch, double effort)
{
    bool fits = effort <= batch->effort || batch->effort >= SLICE_EFFORT;
    batch->effort = fits ? batch->effort - effort : 0;
    return fits;
}

/* How many pieces a product has. */
static inline size_t batch_pieces(size_t columns)
{
    return (columns + MATRIX_COLUMN_STEP - 1) / MATRIX_COLUMN_STEP;
}

/* Goes on with a product for each key, whose pieces start at `first`. True once they are done. */
bool batch_multiply(struct op_batch *batch, struct matrix_product *products, size_t first,
                    unsigned threads);
