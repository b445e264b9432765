/* What the general passes need to know about control flow. */
#pragma once

#include "engine/ops/op.h"

/* For an inferred If whose condition is fixed; else NULL. The other branch has not been inferred.
 */
struct graph *branch_always_taken(const struct node *node);

/* Within the family. */

extern const struct op branch_ops[];
extern const struct op loop_ops[];
extern const struct op past_row_ops[];

/* Fails unless the node has that subgraph, and it has that many inputs and outputs. */
int find_subgraph(const struct node *node, const char *name, size_t input_count,
                  size_t output_count, struct graph **graph, struct error *error);

/* Reads its one element once. */
int read_condition(const struct op_call *call, const struct tensor *tensor, bool *holds);
