/* How operators share a node among the cores of the running thread's team. Each element of an
 * output is computed by one part, in the order that a single core takes, so the bits are the same
 * for any number of parts. */
#pragma once

#include "base/threads/team.h"
#include "engine/kernels/matrix/matrix.h"
#include "engine/ops/op.h"

static inline unsigned share_threads(const struct op_prepare *prepare)
{
    return prepare->node->graph->model->threads;
}

/* For a node whose parts each need the whole of its scratch. */
struct sharing {
    unsigned max_parts;
    size_t scratch_pitch;
};

/* As the last step of a prepare(), for a node of that many multiply-adds. */
int sharing_prepare(struct op_prepare *prepare, double work, struct sharing *sharing);

/* The call as one part sees it. */
static inline struct op_call sharing_call(const struct sharing *sharing, const struct op_call *call,
                                          struct team_part part)
{
    struct op_call own = *call;
    own.scratch = (char *)call->scratch + part.index * sharing->scratch_pitch;
    return own;
}

/* Multiply-adds that are worth an item of team_deal(). */
#define MIN_DEALT_WORK ((size_t)256 << 10)

/* How many parts that many multiply-adds are worth: from 1 to `threads`. */
unsigned share_count(unsigned threads, double work);

/* Items that can be cut at multiples of a step. */
struct cut {
    size_t count, step;
};

struct cut_range {
    size_t first, end;
};

/* How many of `max_parts` it can keep busy; at least 1. */
unsigned cut_parts(struct cut cut, unsigned max_parts);

/* Whether the largest part of `cut` is a smaller share of the work than that of `other`. Where they
 * are about the same, `moves_less` decides. */
bool cut_favours(struct cut cut, struct cut other, unsigned max_parts, bool moves_less);

/* With no more parts than cut_parts() gives, one of several has at least half a step. */
struct cut_range cut_range(struct cut cut, struct team_part part);

/* Multiply-adds, or their worth where fetching the weights takes the time. */
double product_work(size_t rows, size_t columns, size_t depth);

void share_large_product(const struct matrix_product *product, unsigned threads);

/* matrix_multiply(), on as many of `threads` cores as it is worth. */
static inline void share_product(const struct matrix_product *product, unsigned threads)
{
    if (threads > 1)
        share_large_product(product, threads);
    else
        matrix_multiply(product);
}
