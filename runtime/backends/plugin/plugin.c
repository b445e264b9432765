#include "backends/plugin/plugin.h"

#include "backends/foreign.h"
#include "backends/plugin/program.h"
#include "base/pages.h"
#include "shm/tensor.h"

#include <stdlib.h>
#include <string.h>

struct plugin_executable {
    const struct plugin_program *program;
    void *const *constants;
};

struct plugin_instance {
    void *scratch;
    size_t scratch_bytes;
    char message[RINGSIDE_PLUGIN_MESSAGE_SIZE];
    ringside_plugin_value values[]; /* the inputs, then the outputs */
};

static void plugin_destroy_program(struct program *base)
{
    free((void *)base->inputs);
    free((void *)base->outputs);
    free((void *)base->constants);
    loaded_code_close(((struct plugin_program *)base)->code);
    free(base);
}

static int plugin_load(const struct model_source *source, const struct model_options *options,
                       struct program **result, struct error *error)
{
    (void)options;
    struct plugin_program *program = calloc(1, sizeof *program);
    if (!program)
        return fail_memory(error);
    int status = loaded_code_open(source->contents, &program->code, error);
    if (status == 0)
        status = plugin_describe(program, error);
    if (status == 0)
        *result = &program->base;
    else
        plugin_destroy_program(&program->base);
    return status;
}

static int plugin_read_weights(struct program *base, void *const *constants, struct error *error)
{
    (void)error;
    const ringside_plugin *plugin = ((struct plugin_program *)base)->plugin;
    for (size_t i = 0; i < base->constant_count; i++)
        if (plugin->constants[i].initial && base->constants[i].kind != CONSTANT_FOLDED)
            memcpy(constants[i], plugin->constants[i].initial, base->constants[i].tensor.bytes);
    return 0;
}

/* Other codes have meanings of their own for clients, such as a timeout. */
__attribute__((cold)) static int plugin_failure(const char *entry, int result, const char *message,
                                                struct error *error)
{
    int status = result == -EINVAL ? -EINVAL : -EDOM;
    if (!*message)
        return fail(error, status, "the plugin's %s() returned %d", entry, result);
    return fail(error, status, "the plugin's %s(): %.*s", entry, RINGSIDE_PLUGIN_MESSAGE_SIZE,
                message);
}

static int plugin_fold(struct program *base, void *const *constants, struct executable **result,
                       struct error *error)
{
    const struct plugin_program *program = (struct plugin_program *)base;
    char message[RINGSIDE_PLUGIN_MESSAGE_SIZE] = "";
    int status = program->plugin->fold ? program->plugin->fold(constants, message) : 0;
    if (status != 0)
        return plugin_failure("fold", status, message, error);
    struct plugin_executable *executable = malloc(sizeof *executable);
    if (!executable)
        return fail_memory(error);
    *executable = (struct plugin_executable){program, constants};
    *result = (struct executable *)executable;
    return 0;
}

static void plugin_destroy_executable(struct executable *executable)
{
    free(executable);
}

static int plugin_create_instance(struct program *base, int node, struct instance **result,
                                  struct error *error)
{
    size_t count = base->input_count + base->output_count;
    struct plugin_instance *instance =
        calloc(1, sizeof *instance + count * sizeof *instance->values);
    if (!instance)
        return fail_memory(error);
    instance->scratch_bytes = ((struct plugin_program *)base)->plugin->scratch_bytes;
    int status = pages_allocate(instance->scratch_bytes, node, &instance->scratch, error);
    if (status == 0)
        *result = (struct instance *)instance;
    else
        free(instance);
    return status;
}

static void plugin_destroy_instance(struct instance *base)
{
    struct plugin_instance *instance = (struct plugin_instance *)base;
    pages_free(instance->scratch, instance->scratch_bytes);
    free(instance);
}

/* After -EMSGSIZE, only the outputs that did not fit need have a shape. */
static int collect_shapes(const struct program *program, const ringside_plugin_value *values,
                          bool lacked_room, const struct run *run)
{
    int status = 0;
    for (size_t i = 0; i < program->output_count; i++) {
        const ringside_tensor *output = &program->outputs[i];
        const ringside_shape *shape = &values[i].shape;
        size_t bytes;
        if (output->bytes)
            continue;
        bool is_valid =
            shape_bytes(shape, output->type, &bytes) && shape_matches(&output->shape, shape);
        if (!is_valid && !lacked_room)
            return fail(run->error, -EDOM,
                        "the plugin's run() did not give output \"%s\" a shape that fits %s",
                        output->name, shape_text(&output->shape).text);
        if (!is_valid)
            continue;
        run->outputs[i].shape = *shape;
        if (foreign_check_room(output, &run->outputs[i], run->error) < 0)
            status = -EMSGSIZE;
    }
    return status == 0 && lacked_room ? plugin_failure("run", -EMSGSIZE, "", run->error) : status;
}

static int plugin_run(const struct executable *base, struct instance *base_instance,
                      const struct run *run)
{
    const struct plugin_executable *executable = (const struct plugin_executable *)base;
    struct plugin_instance *instance = (struct plugin_instance *)base_instance;
    const struct program *program = &executable->program->base;
    ringside_plugin_value *inputs = instance->values;
    ringside_plugin_value *outputs = inputs + program->input_count;
    for (size_t i = 0; i < program->input_count; i++)
        inputs[i] = (ringside_plugin_value){run->inputs[i].data, run->inputs[i].capacity,
                                            run->inputs[i].shape};
    for (size_t i = 0; i < program->output_count; i++)
        outputs[i] = (ringside_plugin_value){run->outputs[i].data, run->outputs[i].capacity,
                                             program->outputs[i].shape};
    instance->message[0] = '\0';
    int status = executable->program->plugin->run(
        &(ringside_plugin_call){(const void *const *)executable->constants, inputs, outputs,
                                instance->scratch, instance->message});
    if (status != 0 && status != -EMSGSIZE)
        return plugin_failure("run", status, instance->message, run->error);
    return collect_shapes(program, outputs, status == -EMSGSIZE, run);
}

static void plugin_usage(const struct program *base, struct program_usage *usage)
{
    usage->arena_bytes = ((const struct plugin_program *)base)->plugin->scratch_bytes;
}

const struct backend plugin_backend = {
    .name = "plugin",
    .load = plugin_load,
    .destroy_program = plugin_destroy_program,
    .read_weights = plugin_read_weights,
    .fold = plugin_fold,
    .destroy_executable = plugin_destroy_executable,
    .create_instance = plugin_create_instance,
    .destroy_instance = plugin_destroy_instance,
    .run = plugin_run,
    .usage = plugin_usage,
};
