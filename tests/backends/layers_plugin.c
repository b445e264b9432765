/* The model of the system tests: y = relu(x w0 + b0) w1 + b1, with w1 transposed by fold(). */
#include <ringside/plugin.h>

enum { INPUTS = 16, HIDDEN = 256, OUTPUTS = 4 };
enum { W0, B0, W1, B1, W1_TRANSPOSED, CONSTANTS };

static const ringside_plugin_constant constants[CONSTANTS] = {
    [W0] = {{"w0", RINGSIDE_FLOAT32, {2, {INPUTS, HIDDEN}}, 0}, RINGSIDE_PLUGIN_PARAMETER, NULL},
    [B0] = {{"b0", RINGSIDE_FLOAT32, {1, {HIDDEN}}, 0}, RINGSIDE_PLUGIN_PARAMETER, NULL},
    [W1] = {{"w1", RINGSIDE_FLOAT32, {2, {HIDDEN, OUTPUTS}}, 0}, RINGSIDE_PLUGIN_PARAMETER, NULL},
    [B1] = {{"b1", RINGSIDE_FLOAT32, {1, {OUTPUTS}}, 0}, RINGSIDE_PLUGIN_PARAMETER, NULL},
    [W1_TRANSPOSED] = {{"w1t", RINGSIDE_FLOAT32, {2, {OUTPUTS, HIDDEN}}, 0},
                       RINGSIDE_PLUGIN_FOLDED,
                       NULL},
};

static int fold(void *const *values, char *message)
{
    (void)message;
    const float *w1 = values[W1];
    float *transposed = values[W1_TRANSPOSED];
    for (int i = 0; i < HIDDEN * OUTPUTS; i++)
        transposed[i % OUTPUTS * HIDDEN + i / OUTPUTS] = w1[i];
    return 0;
}

static int run(const ringside_plugin_call *call)
{
    const float *const *values = (const float *const *)call->constants;
    const float *x = call->inputs[0].data;
    float *hidden = call->scratch;
    for (int j = 0; j < HIDDEN; j++) {
        float sum = values[B0][j];
        for (int i = 0; i < INPUTS; i++)
            sum += x[i] * values[W0][i * HIDDEN + j];
        hidden[j] = sum > 0 ? sum : 0;
    }
    for (int k = 0; k < OUTPUTS; k++) {
        float sum = values[B1][k];
        for (int j = 0; j < HIDDEN; j++)
            sum += hidden[j] * values[W1_TRANSPOSED][k * HIDDEN + j];
        ((float *)call->outputs[0].data)[k] = sum;
    }
    return 0;
}

static const ringside_plugin plugin = {
    .version = RINGSIDE_PLUGIN_VERSION,
    .inputs = &(const ringside_tensor){"x", RINGSIDE_FLOAT32, {2, {1, INPUTS}}, 0},
    .input_count = 1,
    .outputs = &(const ringside_tensor){"y", RINGSIDE_FLOAT32, {2, {1, OUTPUTS}}, 0},
    .output_count = 1,
    .constants = constants,
    .constant_count = CONSTANTS,
    .scratch_bytes = HIDDEN * sizeof(float),
    .fold = fold,
    .run = run,
};

const ringside_plugin *ringside_plugin_describe(void)
{
    return &plugin;
}
