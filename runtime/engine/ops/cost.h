/* The cost model. It counts operations: a multiply-add, a comparison or a copied element. */
#pragma once

#include "engine/graph/graph.h"

/* What the node computes: its operator's cost(), or else one operation for each element of output
 * 0. It is 0 where shapes are dynamic. */
double node_arithmetic(const struct node *node);

/* The larger of that and the number of elements that the node reads and writes. */
double node_work(const struct node *node);

/* node_work() at the shapes of a run's tensors, for a node that has been prepared with them. It
 * allocates nothing. */
double node_work_on(const struct node *node, const struct tensor *const *inputs,
                    const struct tensor *const *outputs);

/* In multiply-adds: of calling a kernel, and of reading or writing an element. */
#define STEP_EFFORT 2000
#define MOVE_EFFORT 2

/* Nearer to a static node's time than node_work(), since it adds the two up: a product of one row
 * takes longer for each operation than one of many. */
double node_effort(const struct node *node);

/* What a slice of the work ahead does before it gives way: a few microseconds. */
#define SLICE_EFFORT 300e3

/* For an operator's cost(). A value can be NULL. */

double cost_elements(const struct value *value);

/* At least 1, and 1 if there is no such axis. A negative axis counts from the last. */
double cost_dimension(const struct value *value, int axis);

/* The product of those. An empty tensor still has its other axes to walk: a filter with no channels
 * has all its taps. */
double cost_extent(const struct value *value);
