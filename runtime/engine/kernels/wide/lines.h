/* The commonest totals and running totals on their own types, where loading blocks into 64 bits
 * would cost more than the arithmetic. Integers wrap round, and NaN propagates. */
#pragma once

#include "engine/kernels/pointwise/reduce.h"
#include "engine/kernels/wide/wide.h"

/* Writes one result for each of the rows, which lie end to end and are not empty. */
typedef void fold_kernel(void *to, const void *from, size_t rows, size_t length);

/* Running sums or products down `width` neighbouring columns. `to` can be `from`. */
struct column_scan {
    void *to;
    const void *from;
    size_t rows, width;
    ptrdiff_t step;     /* from one row to the next, in elements */
    bool excludes;      /* each element from its own result */
    union wide *totals; /* for each column: where to start, and then where it ended */
};

typedef void scan_kernel(const struct column_scan *scan);

/* Each gives NULL if it has no such kernel. float64 and int64 have sums, extremes and both scans.
 */
struct line_kernels {
    fold_kernel *(*find_fold)(enum reduce_kind kind, ringside_type type);
    scan_kernel *(*find_scan)(bool multiplies, ringside_type type);
};

ISA_DECLARE(struct line_kernels, line_kernels);
