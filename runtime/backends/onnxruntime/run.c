/* The request path: lends the library a large tensor in its slot, and a small one in a copy, as
 * values that are kept for the next time. */
#include "backends/foreign.h"
#include "backends/onnxruntime/program.h"
#include "shm/tensor.h"

#include <stdlib.h>
#include <string.h>

#define CACHE_BITS 7

/* A value only describes memory, so it can outlive the ring that it points into. */
struct cached_value {
    OrtValue *value;
    void *data;
    ringside_shape shape;
};

struct port_cache {
    struct cached_value values[1 << CACHE_BITS];
    struct private_copy copy;
    size_t copied_bytes; /* of an output that is written to `copy` */
};

struct ort_instance {
    size_t count;
    OrtValue **arguments; /* like `ports`: the inputs, then the outputs */
    struct port_cache ports[];
};

int ort_create_instance(struct program *program, int node, struct instance **result,
                        struct error *error)
{
    (void)node;
    size_t count = program->input_count + program->output_count;
    struct ort_instance *instance = calloc(1, sizeof *instance + count * sizeof *instance->ports);
    OrtValue **arguments = calloc(count, sizeof *arguments);
    if (!instance || !arguments) {
        free(instance);
        free(arguments);
        return fail_memory(error);
    }
    instance->count = count;
    instance->arguments = arguments;
    *result = (struct instance *)instance;
    return 0;
}

void ort_destroy_instance(struct instance *base)
{
    struct ort_instance *instance = (struct ort_instance *)base;
    for (struct port_cache *port = instance->ports; port < instance->ports + instance->count;
         port++) {
        for (size_t i = 0; i < 1 << CACHE_BITS; i++)
            ort.ReleaseValue(port->values[i].value);
        free(port->copy.data);
    }
    free(instance->arguments);
    free(instance);
}

static int lend(struct port_cache *port, ringside_type type, void *data,
                const ringside_shape *shape, OrtValue **value, struct error *error)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    struct cached_value *cached =
        &port->values[(uintptr_t)data * golden_ratio >> (64 - CACHE_BITS)];
    int status = 0;
    if (!cached->value || cached->data != data || !shape_equal(&cached->shape, shape)) {
        size_t bytes;
        shape_bytes(shape, type, &bytes);
        ort.ReleaseValue(cached->value);
        *cached = (struct cached_value){NULL, data, *shape};
        status =
            ort_check(ort.CreateTensorWithDataAsOrtValue(ort.cpu_memory, data, bytes, shape->dims,
                                                         (size_t)shape->rank, type, &cached->value),
                      -EINVAL, error);
    }
    *value = cached->value;
    return status;
}

static int lend_output(struct port_cache *port, const ringside_tensor *promised, void *data,
                       OrtValue **value, struct error *error)
{
    size_t bytes;
    shape_bytes(&promised->shape, promised->type, &bytes);
    if (bytes <= FOREIGN_COPIED_BYTES) {
        int status = private_copy_reserve(&port->copy, bytes, error);
        if (status < 0)
            return status;
        port->copied_bytes = bytes;
        data = port->copy.data;
    }
    return lend(port, promised->type, data, &promised->shape, value, error);
}

static int bind_arguments(const struct ort_program *program, struct ort_instance *instance,
                          const struct run *run)
{
    const struct program *base = &program->base;
    struct port_cache *port = instance->ports;
    OrtValue **argument = instance->arguments;
    int status = 0;
    for (size_t i = 0; status == 0 && i < base->input_count; i++, port++, argument++) {
        ringside_type type = base->inputs[i].type;
        void *data;
        status = foreign_input(type, &run->inputs[i], &port->copy, &data, run->error);
        if (status == 0)
            status = lend(port, type, data, &run->inputs[i].shape, argument, run->error);
    }
    for (size_t i = 0; status == 0 && i < base->output_count; i++, port++, argument++) {
        *argument = NULL;
        if (program->is_written_in_place[i])
            status =
                lend_output(port, &base->outputs[i], run->outputs[i].data, argument, run->error);
    }
    return status;
}

static int deliver(const ringside_tensor *promised, OrtValue *value, struct run_tensor *output,
                   struct error *error)
{
    struct foreign_tensor result = {0};
    OrtTensorTypeAndShapeInfo *info = NULL;
    int status = ort_check(ort.GetTensorTypeAndShape(value, &info), -EDOM, error);
    if (status == 0)
        status = ort_describe_tensor(info, &result.type, &result.shape, error);
    ort.ReleaseTensorTypeAndShapeInfo(info);
    if (status == 0)
        status = ort_check(ort.GetTensorMutableData(value, &result.data), -EDOM, error);
    if (status < 0)
        return fail_within(error, -EDOM, "output \"%s\"", promised->name);
    return foreign_deliver(promised, &result, output, error);
}

int ort_run(const struct executable *base, struct instance *base_instance, const struct run *run)
{
    const struct ort_executable *executable = (const struct ort_executable *)base;
    const struct ort_program *program = executable->program;
    struct ort_instance *instance = (struct ort_instance *)base_instance;
    int status = bind_arguments(program, instance, run);
    if (status < 0)
        return status;
    OrtValue **outputs = instance->arguments + program->base.input_count;
    status =
        ort_check(ort.Run(executable->session, NULL, program->input_names,
                          (const OrtValue *const *)instance->arguments, program->base.input_count,
                          program->output_names, program->base.output_count, outputs),
                  -EDOM, run->error);
    for (size_t i = 0; i < program->base.output_count; i++) {
        const struct port_cache *port = &instance->ports[program->base.input_count + i];
        if (status == 0 && port->copied_bytes)
            memcpy(run->outputs[i].data, port->copy.data, port->copied_bytes);
        if (program->is_written_in_place[i])
            continue;
        /* After one that does not fit, the caller still learns the shapes of the others. */
        if (status == 0 || status == -EMSGSIZE) {
            int result =
                deliver(&program->base.outputs[i], outputs[i], &run->outputs[i], run->error);
            status = result < 0 ? result : status;
        }
        ort.ReleaseValue(outputs[i]);
    }
    return status;
}
