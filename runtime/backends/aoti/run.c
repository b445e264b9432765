/* The request path. The package reads its inputs from the slot, but allocates its own outputs. */
#include "backends/aoti/program.h"
#include "shm/tensor.h"

#include <stdlib.h>

struct aoti_instance {
    size_t input_count;
    struct private_copy *copies;
    torch_tensor *handles[]; /* the inputs, then the outputs; all NULL between runs */
};

int aoti_create_instance(struct program *program, int node, struct instance **result,
                         struct error *error)
{
    (void)node;
    size_t count = program->input_count + program->output_count;
    struct aoti_instance *instance =
        calloc(1, sizeof *instance + count * sizeof *instance->handles);
    struct private_copy *copies = calloc(count, sizeof *copies);
    if (!instance || !copies) {
        free(copies);
        free(instance);
        return fail_memory(error);
    }
    instance->input_count = program->input_count;
    instance->copies = copies;
    *result = (struct instance *)instance;
    return 0;
}

void aoti_destroy_instance(struct instance *base)
{
    struct aoti_instance *instance = (struct aoti_instance *)base;
    for (size_t i = 0; i < instance->input_count; i++)
        free(instance->copies[i].data);
    free(instance->copies);
    free(instance);
}

static int wrap_inputs(const struct aoti_program *program, struct aoti_instance *instance,
                       const struct run *run)
{
    int status = declarations_check(&program->inputs, run->inputs, run->error);
    for (size_t i = 0; status == 0 && i < program->inputs.count; i++) {
        struct foreign_tensor input = {.type = program->inputs.tensors[i].type,
                                       .shape = run->inputs[i].shape};
        status = foreign_input(input.type, &run->inputs[i], &instance->copies[i], &input.data,
                               run->error);
        if (status == 0)
            status = torch_wrap(&input, &instance->handles[i], run->error);
    }
    return status;
}

/* After one that does not fit, the caller still learns the shapes of the others. */
static int deliver_outputs(const struct declarations *declared, torch_tensor *const *handles,
                           const struct run *run)
{
    int status = 0;
    for (size_t i = 0; i < declared->count; i++) {
        const ringside_tensor *promised = &declared->tensors[i];
        struct foreign_tensor result;
        if (torch_view(handles[i], &result, run->error) < 0)
            return fail_within(run->error, -EDOM, "output \"%s\"", promised->name);
        int delivered = shape_matches(&promised->shape, &result.shape)
                            ? foreign_deliver(promised, &result, &run->outputs[i], run->error)
                            : foreign_refuse(promised, &result, run->error);
        if (delivered < 0 && delivered != -EMSGSIZE)
            return delivered;
        status = delivered < 0 ? delivered : status;
    }
    return status;
}

int aoti_run(const struct executable *base, struct instance *base_instance, const struct run *run)
{
    const struct aoti_executable *executable = (const struct aoti_executable *)base;
    const struct aoti_program *program = executable->program;
    struct aoti_instance *instance = (struct aoti_instance *)base_instance;
    torch_tensor **outputs = instance->handles + program->inputs.count;
    int status = wrap_inputs(program, instance, run);
    if (status == 0 &&
        program->api.run(executable->container, instance->handles, program->inputs.count, outputs,
                         program->outputs.count, NULL, NULL))
        status = container_failure(&program->api, -EDOM, run->error);
    if (status == 0)
        status = deliver_outputs(&program->outputs, outputs, run);
    /* The package clears the handle of each input that it takes over. */
    for (size_t i = 0; i < program->inputs.count + program->outputs.count; i++) {
        torch_delete(instance->handles[i]);
        instance->handles[i] = NULL;
    }
    return status;
}
