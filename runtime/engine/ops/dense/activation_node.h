#pragma once

#include "engine/graph/rewrite.h"
#include "engine/kernels/activation/activation.h"

/* Whether the node applies a function that activate() has to its float32 input 0, and which. Ask
 * last: it fixes the bounds of a Clip. */
bool activation_of_node(struct node *node, struct activation *activation);
