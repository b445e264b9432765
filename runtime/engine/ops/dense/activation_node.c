#include "engine/ops/dense/activation_node.h"

#include "engine/ops/elementwise/elementwise.h"

#include <math.h>

static bool read_bound(struct value *value, float fallback, float *bound)
{
    double scalar = fallback;
    if (value && !value_read_scalar(value, &scalar))
        return false;
    *bound = (float)scalar;
    return !isnan(scalar);
}

bool activation_of_node(struct node *node, struct activation *activation)
{
    if (!node_input(node, 0) || node->inputs[0]->type != RINGSIDE_FLOAT32)
        return false;
    if (!node_is(node, "Clip") || node->opset < 11)
        return elementwise_activation(node, activation);

    struct activation clip = {.kind = ACTIVATION_CLIP};
    if (!read_bound(node_input(node, 1), -INFINITY, &clip.alpha) ||
        !read_bound(node_input(node, 2), INFINITY, &clip.beta))
        return false;
    *activation = clip;
    return true;
}
