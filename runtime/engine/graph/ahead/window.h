/* The passes that a model with a window gets, in their order. */
#pragma once

#include "engine/graph/ahead/cut.h"
#include "engine/graph/ahead/timing.h"

/* Replaces each Loop and Scan whose trip count is fixed by that many copies of its body. */
int model_unroll_loops(struct model *model, struct error *error);

/* Computes only the positions that some output needs. */
int model_trim(struct model *model, struct error *error);

/* Gives the positions that depend on the newest row nodes of their own, apart from the others. The
 * past rows come out of Ahead nodes. */
int model_split_windows(struct model *model, const struct known_input *inputs, size_t count,
                        struct error *error);

/* If the node is the last product of an attention whose mask hides all but `known_keys` keys from
 * its first queries, replaces it by one attention for those and one for the rest. */
int split_masked_attention(struct node *node, int64_t known_keys, struct error *error);

/* Where that pays, has the work ahead keep the positions that only move as the window does. */
int model_reuse_rows(struct model *model, const struct timings *timings,
                     const struct known_input *inputs, size_t count, struct error *error);

/* For insert_span() during that pass: a span of rows that are kept is kept too. */
bool is_kept_along(const struct value *value, int axis);
struct value *insert_kept_span(struct node *place, const struct value *kept, int axis,
                               struct axis_span span);
