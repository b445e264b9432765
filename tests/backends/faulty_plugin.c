/* Counts up to its input, into an output of that length; $PLUGIN_FAULT makes it misbehave. */
#include <errno.h>
#include <ringside/plugin.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool has_fault(const char *name)
{
    const char *fault = getenv("PLUGIN_FAULT");
    return fault && strcmp(fault, name) == 0;
}

static int run(const ringside_plugin_call *call)
{
    int64_t count = *(const int64_t *)call->inputs[0].data;
    ringside_plugin_value *output = &call->outputs[0];
    if (has_fault("odd result"))
        return -ETIMEDOUT;
    if (has_fault("endless message")) {
        memset(call->message, 'x', RINGSIDE_PLUGIN_MESSAGE_SIZE);
        return -EDOM;
    }
    if (has_fault("no shape"))
        return 0;
    if (has_fault("never enough room"))
        return -EMSGSIZE;
    output->shape.dims[0] = count;
    if ((size_t)count > output->capacity / sizeof count)
        return -EMSGSIZE;
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)output->data)[i] = i;
    return 0;
}

const ringside_plugin *ringside_plugin_describe(void)
{
    static ringside_tensor inputs[2], output;
    static ringside_plugin_constant constant;
    static ringside_plugin plugin;
    inputs[0] = inputs[1] = (ringside_tensor){"count", RINGSIDE_INT64, {0}, 0};
    output = (ringside_tensor){
        .name = has_fault("no name") ? NULL : "numbers",
        .type = has_fault("string") ? 8 : RINGSIDE_INT64,
        .shape = {has_fault("rank") ? RINGSIDE_MAX_RANK + 1 : 1, {RINGSIDE_DYNAMIC}},
    };
    constant = (ringside_plugin_constant){
        .tensor = {"spare", RINGSIDE_INT8, {1, {has_fault("dynamic") ? RINGSIDE_DYNAMIC : 1}}, 0},
        .kind = has_fault("no fold") ? RINGSIDE_PLUGIN_FOLDED : RINGSIDE_PLUGIN_BUFFER,
    };
    plugin = (ringside_plugin){
        .version = RINGSIDE_PLUGIN_VERSION + has_fault("version"),
        .inputs = has_fault("no list") ? NULL : inputs,
        .input_count = 1 + has_fault("twins"),
        .outputs = &output,
        .output_count = 1,
        .constants = &constant,
        .constant_count = 1,
        .run = has_fault("no run") ? NULL : run,
    };
    return has_fault("null") ? NULL : &plugin;
}
