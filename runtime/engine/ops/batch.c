#include "engine/ops/batch.h"

#include "engine/ops/share.h"

#include <sys/param.h>

bool batch_multiply(struct op_batch *batch, struct matrix_product *products, size_t first,
                    unsigned threads)
{
    size_t total = batch_pieces(products->columns), start = batch->piece - first;
    size_t count = MIN(total - start, batch->limit - batch->piece);
    double each = (double)(batch->count * products->rows + MOVE_EFFORT) * MATRIX_COLUMN_STEP *
                  (double)products->depth;
    if (batch->effort <= SLICE_EFFORT && (double)count * each > SLICE_EFFORT)
        count = MAX((size_t)(SLICE_EFFORT / each), 1);
    if (!batch_spend(batch, STEP_EFFORT + (double)count * each))
        return false;
    for (size_t i = 0; i < batch->count; i++) {
        products[i].first_column = start * MATRIX_COLUMN_STEP;
        products[i].end_column = MIN((start + count) * MATRIX_COLUMN_STEP, products->columns);
    }
    if (batch->count == 1 && count == total)
        share_product(products, threads);
    else
        matrix_multiply_batch(products, batch->count);
    batch->piece += count;
    return start + count == total;
}
