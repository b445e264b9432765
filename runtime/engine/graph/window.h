/* The part of the work-ahead pass that follows a window's rows through the graph. */
#pragma once

#include "engine/graph/ahead.h"

/* An estimate of a node's work, in multiply-adds; 0 where shapes are dynamic. */
double node_cost(const struct node *node);

bool node_is_recurrent(const struct node *node);

/* The axis of X along which a recurrent node steps. */
int recurrent_time_axis(const struct node *node);

/* If each row of output 0 along some axis comes from the same row of that input along `axis`, and
 * from no other, that axis. Else NO_TIME_AXIS. */
int row_axis_after(const struct node *node, size_t index, int axis);

/* The first recurrent node that those rows reach and that steps along them, or NULL. */
const struct node *find_recurrent_reader(const struct value *value, int axis);

/* Gives the last row, and each few rows before it, nodes of their own. The past rows come out of
 * Ahead nodes. */
int model_split_windows(struct model *model, const struct known_input *inputs, size_t count,
                        struct error *error);
