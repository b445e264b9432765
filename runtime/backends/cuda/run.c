/* The request path. Unlike the native one, it calls a driver, which takes locks of its own. */
#include "backends/cuda/program.h"

#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* From this size on, a copy engine moves a tensor over the bus, and not a kernel. */
#define DMA_BYTES ((size_t)32 << 10)

static bool goes_by_dma(const struct cuda_port *port, const struct run_tensor *tensor)
{
    return !tensor->on_device && port->bytes >= DMA_BYTES;
}

/* Where kernels see the tensor, or else the staging that stands in for it. */
static void *reach(struct cuda_instance *instance, size_t index, const struct run_tensor *tensor)
{
    const struct cuda_program *program = instance->program;
    void *address = tensor->data;
    if (!tensor->on_device && address)
        address = program->driver->locate(program->device, address);
    instance->is_staged[index] = !address && program->ports[index].bytes > 0;
    return address ? address : instance->staging_on_device + program->ports[index].offset;
}

static void *pinned_side(const struct cuda_instance *instance, size_t index,
                         const struct run_tensor *tensor)
{
    return instance->is_staged[index] ? instance->staging + instance->program->ports[index].offset
                                      : tensor->data;
}

static int send_input(struct cuda_instance *instance, size_t index, const struct run *run)
{
    const struct cuda_port *port = &instance->program->ports[index];
    const struct run_tensor *input = &run->inputs[index];
    bool by_dma = goes_by_dma(port, input);
    char *to = instance->memory + port->offset;
    instance->parcels[index] = (struct gpu_parcel){
        .from = reach(instance, index, input), .to = to, .bytes = by_dma ? 0 : port->bytes};
    void *from = pinned_side(instance, index, input);
    if (instance->is_staged[index])
        memcpy(from, input->data, port->bytes);
    if (!by_dma)
        return 0;
    return instance->program->driver->copy(instance->stream, to, from, port->bytes, run->error);
}

static int address_outputs(struct cuda_instance *instance, const struct run *run)
{
    const struct cuda_program *program = instance->program;
    const struct node *result = program->engine->model->graph->result;
    int status = 0;
    for (size_t i = 0; i < program->base.output_count; i++) {
        size_t index = program->base.input_count + i;
        const struct cuda_port *port = &program->ports[index];
        struct run_tensor *output = &run->outputs[i];
        output->shape = result->inputs[i]->shape;
        if (port->bytes > output->capacity)
            status = fail(run->error, -EMSGSIZE, "output \"%s\" needs %zu bytes; it has %zu",
                          program->base.outputs[i].name, port->bytes, output->capacity);
        instance->parcels[index] = (struct gpu_parcel){
            .from = instance->memory + port->offset,
            .to = reach(instance, index, output),
            .bytes = goes_by_dma(port, output) ? 0 : port->bytes,
            .must_be_finite = output->on_device && result->inputs[i]->type == RINGSIDE_FLOAT32,
        };
    }
    return status;
}

static int fetch_output(struct cuda_instance *instance, size_t output, const struct run *run)
{
    const struct cuda_program *program = instance->program;
    size_t index = program->base.input_count + output;
    const struct cuda_port *port = &program->ports[index];
    if (!goes_by_dma(port, &run->outputs[output]))
        return 0;
    return program->driver->copy(instance->stream,
                                 pinned_side(instance, index, &run->outputs[output]),
                                 instance->memory + port->offset, port->bytes, run->error);
}

int cuda_run(const struct executable *executable, struct instance *handle, const struct run *run)
{
    struct cuda_instance *instance = (struct cuda_instance *)handle;
    const struct cuda_program *program = instance->program;
    const struct gpu_driver *driver = program->driver;
    struct gpu_graph *graph =
        ((const struct cuda_executable *)executable)->graphs[instance->number];
    int status = address_outputs(instance, run);
    for (size_t i = 0; i < program->base.input_count && status == 0; i++)
        status = send_input(instance, i, run);
    if (status == 0)
        status = driver->launch(instance->stream, graph, run->error);
    for (size_t i = 0; i < program->base.output_count && status == 0; i++)
        status = fetch_output(instance, i, run);
    if (status == 0)
        status = driver->record(instance->stream, run->error);
    if (status == 0)
        return RUN_PENDING;
    /* The slot goes back to its client now, so nothing that was queued may touch it later. */
    driver->drain(instance->stream);
    return status;
}

int cuda_poll(struct instance *handle, const struct run *run)
{
    struct cuda_instance *instance = (struct cuda_instance *)handle;
    const struct cuda_program *program = instance->program;
    int status = program->driver->query(instance->stream, run->error);
    if (status == GPU_BUSY)
        return RUN_PENDING;
    if (status < 0)
        program->driver->drain(instance->stream);
    for (size_t i = 0; i < program->base.output_count && status == 0; i++) {
        size_t index = program->base.input_count + i;
        const struct cuda_port *port = &program->ports[index];
        if (instance->is_staged[index])
            memcpy(run->outputs[i].data, instance->staging + port->offset, port->bytes);
        if (instance->parcels[index].is_not_finite)
            status = fail(run->error, -EDOM,
                          "output \"%s\" holds NaN or infinity, so the state was left as it was",
                          program->base.outputs[i].name);
    }
    return status;
}

/* The driver gets its own descriptor: a worker that wakes for another reason can see the run's
 * end, stop, and close `eventfd` before the driver's thread gets round to it. */
void cuda_notify(struct instance *handle, int eventfd)
{
    struct cuda_instance *instance = (struct cuda_instance *)handle;
    const struct gpu_driver *driver = instance->program->driver;
    int descriptor = fcntl(eventfd, F_DUPFD_CLOEXEC, 0);
    if (descriptor >= 0 && driver->signal(instance->stream, descriptor) == 0)
        return;
    if (descriptor >= 0)
        close(descriptor);
    /* Nothing else would wake the worker. */
    driver->drain(instance->stream);
    eventfd_write(eventfd, 1);
}
