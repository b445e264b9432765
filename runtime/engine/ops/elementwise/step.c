/* From a node's operator, attributes and types to a step. */
#include "engine/ops/elementwise/elementwise.h"

#include <float.h>
#include <string.h>

static struct activation read_activation(const struct node *node, enum activation_kind kind)
{
    switch (kind) {
    case ACTIVATION_CLIP:
        return (struct activation){kind, node_float(node, "min", -FLT_MAX),
                                   node_float(node, "max", FLT_MAX)};
    case ACTIVATION_LEAKY_RELU:
        return (struct activation){kind, node_float(node, "alpha", 0.01f), 0};
    case ACTIVATION_THRESHOLDED_RELU:
    case ACTIVATION_ELU:
    case ACTIVATION_CELU:
    case ACTIVATION_SWISH:
        return (struct activation){kind, node_float(node, "alpha", 1), 0};
    case ACTIVATION_SELU:
        return (struct activation){kind, node_float(node, "alpha", 1.67326319f),
                                   node_float(node, "gamma", 1.05070102f)};
    case ACTIVATION_HARD_SIGMOID:
        return (struct activation){kind, node_float(node, "alpha", 0.2f),
                                   node_float(node, "beta", 0.5f)};
    case ACTIVATION_GELU:
        if (strcmp(node_string(node, "approximate", "none"), "tanh") == 0)
            return (struct activation){.kind = ACTIVATION_GELU_TANH};
        return (struct activation){.kind = kind};
    default:
        return (struct activation){.kind = kind};
    }
}

/* A bound that is left out leaves a simpler operation. */
static struct chain_step clip_step(const struct node *node)
{
    bool has_low = node_input(node, 1), has_high = node_input(node, 2);
    if (has_low && has_high)
        return (struct chain_step){.operation = OPERATION_CLIP, .sources = {0, 1, 2}};
    if (has_low)
        return (struct chain_step){.operation = OPERATION_MAX, .sources = {0, 1}};
    if (has_high)
        return (struct chain_step){.operation = OPERATION_MIN, .sources = {0, 2}};
    return (struct chain_step){.operation = OPERATION_COPY};
}

struct chain_step elementwise_step(const struct node *node)
{
    int variant = node->op->variant;
    struct chain_step step = {.operation = (uint8_t)variant};
    for (size_t i = 0; i < STEP_SOURCES && i < node->input_count; i++)
        step.sources[i] = (uint8_t)i;
    if (variant == VARIANT_SWAPPED(step.operation))
        return (struct chain_step){.operation = step.operation, .sources = {1, 0, 1}};

    switch (step.operation) {
    case OPERATION_COPY: /* a cast */
        if (node->outputs[0]->type == RINGSIDE_BOOL)
            return (struct chain_step){.operation = OPERATION_IS_NONZERO};
        return (struct chain_step){.operation = OPERATION_COPY};
    case OPERATION_CLIP:
        return clip_step(node);
    case OPERATION_ACTIVATE:
        step.activation = read_activation(node, variant >> 8);
        break;
    case OPERATION_IS_INFINITE:
        step.activation.alpha = node_int(node, "detect_positive", 1) != 0;
        step.activation.beta = node_int(node, "detect_negative", 1) != 0;
        break;
    case OPERATION_SHRINK:
        step.activation.alpha = node_float(node, "lambd", 0.5f);
        step.activation.beta = node_float(node, "bias", 0);
        break;
    case OPERATION_MODULO:
        if (node_int(node, "fmod", 0))
            step.operation = OPERATION_REMAINDER;
        break;
    case OPERATION_SHIFT_LEFT:
        if (strcmp(node_string(node, "direction", ""), "RIGHT") == 0)
            step.operation = OPERATION_SHIFT_RIGHT;
        break;
    default:
        break;
    }
    return step;
}

static bool is_variadic(const struct op *op)
{
    return strchr(op->inputs, '*');
}

bool elementwise_is_step(const struct node *node)
{
    if (!node || !node->op || node->op->prepare != elementwise_prepare)
        return false;
    return !is_variadic(node->op) || (node->input_count == 2 && !node_is(node, "Mean"));
}

bool elementwise_activation(const struct node *node, struct activation *activation)
{
    if (!elementwise_is_step(node) || (uint8_t)node->op->variant != OPERATION_ACTIVATE)
        return false;
    *activation = elementwise_step(node).activation;
    return true;
}

/* The types that float32 stands for exactly, in arithmetic as well. */
#define TYPES_WITHIN_FLOAT32 ((TYPES_FLOAT & ~TYPE_BIT(RINGSIDE_FLOAT64)) | TYPES_BOOL)

static bool can_cast_through_float32(ringside_type from, ringside_type to)
{
    if (to == RINGSIDE_FLOAT32)
        return TYPE_BIT(from) & CHAIN_INPUT_TYPES;
    return TYPE_BIT(from) & TYPES_WITHIN_FLOAT32 && TYPE_BIT(to) & CHAIN_OUTPUT_TYPES;
}

bool elementwise_can_chain(const struct node *node)
{
    if (!elementwise_is_step(node))
        return false;
    if (node->op->variant == OPERATION_COPY)
        return can_cast_through_float32(node->inputs[0]->type, node->outputs[0]->type);
    struct chain_step step = elementwise_step(node);
    for (size_t i = 0; i < STEP_SOURCES; i++)
        if (!(TYPE_BIT(node->inputs[step.sources[i]]->type) & TYPES_WITHIN_FLOAT32))
            return false;
    return step.operation < OPERATION_UNCHAINED;
}
