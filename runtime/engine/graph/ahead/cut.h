/* Cutting a node along an axis of its output: which inputs each part reads, and the nodes that
 * compute that part alone. */
#pragma once

#include "engine/graph/rewrite.h"

#define NO_AXIS (-1)
#define MAX_CUT_INPUTS 64

/* Positions along an axis; `end` is not among them. */
struct axis_span {
    int64_t start, end;
};

/* Output position j reads `extent` units of an input from `first + j * stride` on, as far as they
 * exist. A position of the input is `unit` units long, which is 1 but for a reshape. */
struct reach {
    int axis; /* NO_AXIS if every position reads all of the input */
    int64_t first, stride, extent, unit;
};

enum cut_kind {
    CUT_PLAIN, /* the same node, on parts of its inputs */
    CUT_DEPTHWISE,
    CUT_SLIDING,
    CUT_CAUSAL,
    CUT_RECURRENT,
    CUT_RESHAPE,
    CUT_SLICE,
    CUT_CONCAT,
    CUT_PAD,
};

struct node_cut {
    struct node *node;
    int axis;
    enum cut_kind kind;
    struct reach inputs[MAX_CUT_INPUTS];
};

static inline int64_t span_length(struct axis_span span)
{
    return span.end - span.start;
}

static inline struct axis_span span_of_axis(const struct value *value, int axis)
{
    return (struct axis_span){0, value->shape.dims[axis]};
}

/* False if the node cannot be cut along that axis of output 0. */
bool cut_find(struct node *node, int axis, struct node_cut *cut);

/* The cut whose parts read parts of input `index` along `axis`. */
bool cut_find_for_input(struct node *node, size_t index, int axis, struct node_cut *cut);

/* For an input that has a reach: what a span of the output reads of it, and the span of the output
 * that reads some of a span of it. Either can be empty. */
struct axis_span cut_reads(const struct node_cut *cut, size_t index, struct axis_span output);
struct axis_span cut_readers(const struct node_cut *cut, size_t index, struct axis_span input);

bool node_is_elementwise(const struct node *node);
bool node_is_quantizer(const struct node *node); /* either way */

/* IntegerProduct or IntegerConv. They have only their first five inputs at this stage. */
bool node_is_integer_product(const struct node *node);

/* The axis along which a static Concat joins `value`; else NO_AXIS. */
int joined_axis(const struct value *value);

/* The amounts of a Pad with a constant, for all axes. */
bool read_constant_pads(const struct node *pad, int64_t *amounts);

/* Building. New nodes go before the one that is cut, and are not inferred yet. */

/* A node like `node`, on other inputs. */
struct node *insert_copy_of(struct node *place, const struct node *node,
                            struct value *const *inputs, size_t input_count, size_t output_count);
struct node *insert_clone(struct node *node, struct value *const *inputs, size_t input_count,
                          size_t output_count);

/* The packed form that an integer product needs of some of its weights. */
struct value *insert_repacked(struct node *product, struct value *weights);

/* A part of a value, which is taken from the inputs of a Concat where it can be. */
struct value *insert_span(struct node *place, struct value *value, int axis, struct axis_span span);

/* That span of the node's output. */
struct value *insert_part(const struct node_cut *cut, struct axis_span span);

/* All of the output of a CUT_SLICE, from a value that holds just what it reads. */
struct value *insert_slice_of(const struct node_cut *cut, struct value *read);
