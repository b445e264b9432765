/* Operators that move elements without changing them. */
#pragma once

#include "engine/ops/movement/shape_query.h"
#include "engine/ops/movement/strided_copy.h"

#include <string.h>

/* An output as a range on input 0. The internal Window and WindowUpdate have one as their "range"
 * attribute. */
struct selection {
    ringside_shape shape;
    struct strided_range range;
};

/* Whether the node's output is a known range on its input 0. Both shapes are then static. */
bool movement_selection(const struct node *node, struct selection *selection);

struct slice_bounds {
    struct axis_list axes, starts, ends, steps;
    unsigned sliced; /* a bit for each axis that is known to be named, even after a failure */
};

/* The axes that a Slice cuts, in [0, rank), and a bit for each. One that names none cuts the first
 * ones, one for each start. */
int read_slice_axes(const struct shape_query *query, struct axis_list *axes, unsigned *sliced);

/* Of a Slice, with the defaults filled in. */
int read_slice_bounds(const struct shape_query *query, struct slice_bounds *bounds);

/* Gives an index in [-length, length) as one in [0, length). Fails with -EDOM. */
static inline int wrap_index(int64_t index, size_t length, size_t *position, struct error *error)
{
    *position = (size_t)index;
    if (__builtin_expect(*position < length, 1))
        return 0;
    *position += length;
    if (index >= 0 || *position >= length)
        return fail(error, -EDOM, "index %lld is out of range for an axis of %zu elements",
                    (long long)index, length);
    return 0;
}

/* The offset, in slices, that the next `depth` indices name among `dims`. Fails with -EDOM. */
int locate_tuple(const struct tensor *indices, size_t first, const int64_t *dims, size_t depth,
                 size_t *offset, struct error *error);

/* memcpy(), without a call for one element. */
static inline void copy_item(void *to, const void *from, size_t bytes)
{
    if (bytes == 4)
        memcpy(to, from, 4);
    else if (bytes == 8)
        memcpy(to, from, 8);
    else
        memcpy(to, from, bytes);
}

/* Copies the items that `places` name, each of `bytes`, to lie end to end. */
void pick_items(void *to, const void *from, const size_t *places, size_t count, size_t bytes);

/* For an operator that updates input 0, in place or not. */
static inline void start_from_input(const struct op_call *call)
{
    if (call->outputs[0]->data != call->inputs[0]->data)
        memcpy(call->outputs[0]->data, call->inputs[0]->data, tensor_bytes(call->inputs[0]));
}

extern const struct op concat_ops[], gather_ops[], generate_ops[], mask_ops[], rearrange_ops[],
    reshape_ops[], scatter_ops[];

int rewrite_round_trip(struct node *node, struct error *error);
int rewrite_whole_slice(struct node *node, struct error *error);
int rewrite_transposes(struct node *node, struct error *error);
int rewrite_strided_copies(struct node *node, struct error *error);
int rewrite_scatter(struct node *node, struct error *error);
