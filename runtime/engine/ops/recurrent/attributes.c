#include "engine/ops/recurrent/recurrent.h"

#include <math.h>
#include <strings.h>

static const struct {
    const char *name;
    struct activation defaults;
    int parameters; /* it takes the next alpha, and with two also the next beta */
} functions[] = {
    {"Affine", {ACTIVATION_AFFINE, 1, 0}, 2},
    {"Elu", {ACTIVATION_ELU, 1, 0}, 1},
    {"HardSigmoid", {ACTIVATION_HARD_SIGMOID, 0.2f, 0.5f}, 2},
    {"LeakyRelu", {ACTIVATION_LEAKY_RELU, 0.01f, 0}, 1},
    {"Relu", {ACTIVATION_RELU, 0, 0}, 0},
    {"ScaledTanh", {ACTIVATION_SCALED_TANH, 1, 1}, 2},
    {"Sigmoid", {ACTIVATION_SIGMOID, 0, 0}, 0},
    {"Softplus", {ACTIVATION_SOFTPLUS, 0, 0}, 0},
    {"Softsign", {ACTIVATION_SOFTSIGN, 0, 0}, 0},
    {"Tanh", {ACTIVATION_TANH, 0, 0}, 0},
    {"ThresholdedRelu", {ACTIVATION_THRESHOLDED_RELU, 1, 0}, 1},
};

struct float_list {
    const float *values;
    size_t count;
};

static void take_next(struct float_list *list, float *value)
{
    if (list->count > 0) {
        list->count--;
        *value = *list->values++;
    }
}

static int read_function(const char *name, struct float_list *alphas, struct float_list *betas,
                         struct activation *function, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (strcasecmp(name, functions[i].name) != 0)
            continue;
        *function = functions[i].defaults;
        if (functions[i].parameters > 0)
            take_next(alphas, &function->alpha);
        if (functions[i].parameters > 1)
            take_next(betas, &function->beta);
        return 0;
    }
    return fail(error, -EINVAL, "'%.40s' is none of the activations that ONNX defines for it",
                name);
}

static int read_functions(const struct node *node, struct recurrent_attributes *attributes,
                          struct error *error)
{
    size_t count, each = attributes->kind == RECURRENT_RNN ? 1 : attributes->kind - 1;
    const char *const *names = node_strings(node, "activations", &count);
    if (count == 0)
        return 0;
    /* RNN's own default lists two, whatever the direction. */
    if (count != each * attributes->directions && !(each == 1 && count == 2))
        return fail(error, -EINVAL, "it lists %zu activations but needs %zu", count,
                    each * attributes->directions);

    struct float_list alphas, betas;
    alphas.values = node_floats(node, "activation_alpha", &alphas.count);
    betas.values = node_floats(node, "activation_beta", &betas.count);
    int status = 0;
    for (size_t i = 0; status == 0 && i < count; i++) {
        struct cell *cell = &attributes->cells[i / each];
        struct activation *places[] = {&cell->gate, &cell->candidate, &cell->output};
        status = read_function(names[i], &alphas, &betas, places[i % each], error);
    }
    return status;
}

int recurrent_setup(const struct node *node, const void **state, struct error *error)
{
    struct recurrent_attributes *attributes =
        model_allocate(node->graph->model, 1, sizeof *attributes);
    if (!attributes)
        return fail_memory(error);
    *state = attributes;

    const char *direction = node_string(node, "direction", "forward");
    attributes->kind = node->op->variant;
    attributes->directions = strcmp(direction, "bidirectional") == 0 ? 2 : 1;
    attributes->reverse = attributes->directions == 2 || strcmp(direction, "reverse") == 0;
    attributes->batch_first = node_int(node, "layout", 0) != 0;
    if (!attributes->reverse && strcmp(direction, "forward") != 0)
        return fail(error, -EINVAL,
                    "its direction is '%.40s'; it must be forward, reverse or bidirectional",
                    direction);

    attributes->cells[0] = attributes->cells[1] = (struct cell){
        .gate.kind = attributes->kind == RECURRENT_RNN ? ACTIVATION_TANH : ACTIVATION_SIGMOID,
        .candidate.kind = ACTIVATION_TANH,
        .output.kind = ACTIVATION_TANH,
        .clip = node_float(node, "clip", INFINITY),
        .couples_forget = node_int(node, "input_forget", 0) != 0,
        .linear_before_reset = node_int(node, "linear_before_reset", 0) != 0,
    };
    if (!(attributes->cells[0].clip > 0))
        return fail(error, -EINVAL, "its clip is %g; it must be positive",
                    attributes->cells[0].clip);
    return read_functions(node, attributes, error);
}
