/* What Loop and Scan share between inference and runs. */
#pragma once

#include "engine/ops/control/control.h"

/* A Loop's inputs, and its body's, begin with the iteration and the condition; its body's outputs
 * begin with the condition. */
#define LOOP_INPUTS 2
#define LOOP_OUTPUTS 1

struct loop {
    struct graph *body;
    size_t carried;
    size_t first_input;  /* of those carried, in the node and in the body */
    size_t first_output; /* of those carried, in the body */
};

/* Where a Scan's input or output has its axis, and which way it runs. */
struct scan_axis {
    int axis;
    bool is_reversed;
};

struct loop loop_of(const struct node *node);

/* Of the `index`th scanned input. Also gives the shape of one slice. */
int scan_input_axis(const struct node *node, size_t index, const ringside_shape *whole,
                    struct scan_axis *scan, ringside_shape *slice, struct error *error);

/* Of the `index`th stacked output. Also gives the shape of `length` slices. */
int scan_output_axis(const struct node *node, size_t index, const ringside_shape *slice,
                     int64_t length, struct scan_axis *scan, ringside_shape *whole,
                     struct error *error);

int loop_infer(struct node *node, struct error *error);
int scan_infer(struct node *node, struct error *error);
