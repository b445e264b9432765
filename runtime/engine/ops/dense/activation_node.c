#include "engine/ops/dense/activation_node.h"

#include "base/checked.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const struct {
    const char *type;
    struct activation defaults;
    const char *alpha, *beta; /* the attributes that set them */
} functions[] = {
    {"Celu", {ACTIVATION_CELU, 1, 0}, "alpha", NULL},
    {"Clip", {ACTIVATION_CLIP, -FLT_MAX, FLT_MAX}, "min", "max"},
    {"Elu", {ACTIVATION_ELU, 1, 0}, "alpha", NULL},
    {"Gelu", {ACTIVATION_GELU, 0, 0}, NULL, NULL},
    {"HardSigmoid", {ACTIVATION_HARD_SIGMOID, 0.2f, 0.5f}, "alpha", "beta"},
    {"HardSwish", {ACTIVATION_HARD_SWISH, 0, 0}, NULL, NULL},
    {"LeakyRelu", {ACTIVATION_LEAKY_RELU, 0.01f, 0}, "alpha", NULL},
    {"Mish", {ACTIVATION_MISH, 0, 0}, NULL, NULL},
    {"Relu", {ACTIVATION_RELU, 0, 0}, NULL, NULL},
    {"Selu", {ACTIVATION_SELU, 1.67326319f, 1.05070102f}, "alpha", "gamma"},
    {"Sigmoid", {ACTIVATION_SIGMOID, 0, 0}, NULL, NULL},
    {"Softplus", {ACTIVATION_SOFTPLUS, 0, 0}, NULL, NULL},
    {"Softsign", {ACTIVATION_SOFTSIGN, 0, 0}, NULL, NULL},
    {"Swish", {ACTIVATION_SWISH, 1, 0}, "alpha", NULL},
    {"Tanh", {ACTIVATION_TANH, 0, 0}, NULL, NULL},
};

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
    size_t i = 0;
    while (i < COUNT_OF(functions) && !node_is(node, functions[i].type))
        i++;
    if (i == COUNT_OF(functions) || node->inputs[0]->type != RINGSIDE_FLOAT32)
        return false;

    struct activation found = functions[i].defaults;
    if (functions[i].alpha)
        found.alpha = node_float(node, functions[i].alpha, found.alpha);
    if (functions[i].beta)
        found.beta = node_float(node, functions[i].beta, found.beta);
    if (found.kind == ACTIVATION_GELU && !strcmp(node_string(node, "approximate", ""), "tanh"))
        found.kind = ACTIVATION_GELU_TANH;
    if (found.kind == ACTIVATION_CLIP && node->opset >= 11 &&
        !(read_bound(node_input(node, 1), -INFINITY, &found.alpha) &&
          read_bound(node_input(node, 2), INFINITY, &found.beta)))
        return false;
    *activation = found;
    return true;
}
