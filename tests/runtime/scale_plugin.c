/* y = factor x, in code that a sanitizer instruments. */
#include <ringside/plugin.h>

#define WIDTH 24

static int run(const ringside_plugin_call *call)
{
    const int64_t *x = call->inputs[0].data;
    int64_t *y = call->outputs[0].data;
    volatile int64_t *scratch = call->scratch;
    for (int i = 0; i < WIDTH; i++) {
        *scratch = x[i];
        y[i] = *scratch * *(const int64_t *)call->constants[0];
    }
    return 0;
}

static const ringside_plugin plugin = {
    .version = RINGSIDE_PLUGIN_VERSION,
    .inputs = &(const ringside_tensor){"x", RINGSIDE_INT64, {1, {WIDTH}}, 0},
    .input_count = 1,
    .outputs = &(const ringside_tensor){"y", RINGSIDE_INT64, {1, {WIDTH}}, 0},
    .output_count = 1,
    .constants = &(const ringside_plugin_constant){{"factor", RINGSIDE_INT64, {0}, 0},
                                                   RINGSIDE_PLUGIN_PARAMETER,
                                                   &(const int64_t){1}},
    .constant_count = 1,
    .scratch_bytes = sizeof(int64_t),
    .run = run,
};

const ringside_plugin *ringside_plugin_describe(void)
{
    return &plugin;
}
