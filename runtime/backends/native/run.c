/* The request path: points a frame at a run's memory, and goes through its steps. */
#include "backends/native/program.h"

static inline int run_frame(struct frame *frame, const struct executable *executable,
                            const struct run *run)
{
    native_bind_constants(frame, executable);
    for (const struct patch *patch = frame->inputs.first; patch < frame->inputs.end; patch++)
        patch_apply(patch, run->inputs[patch->index].data);
    for (const struct patch *patch = frame->ahead.first; patch < frame->ahead.end; patch++)
        patch_apply(patch, run->ahead);
    for (const struct patch *patch = frame->outputs.first; patch < frame->outputs.end; patch++)
        patch_apply(patch, run->outputs[patch->index].data);
    return body_run(&frame->bodies[BLOCK_TICK]);
}

static int report(const struct machine *machine, const struct run *run, int status)
{
    return status < 0 ? fail(run->error, status, "%s", machine->error.message) : 0;
}

static bool has_input_shapes(const struct frame *frame, const struct run *run)
{
    const struct body *body = &frame->bodies[BLOCK_TICK];
    for (size_t i = 0; i < body->graph->input_count; i++)
        if (!shape_equal(&body->inputs[i]->shape, &run->inputs[i].shape))
            return false;
    return true;
}

static int adopt_input_shapes(struct frame *frame, const struct run *run)
{
    const struct body *body = &frame->bodies[BLOCK_TICK];
    frame->epoch++;
    for (size_t i = 0; i < body->graph->input_count; i++) {
        const struct value *value = body->graph->inputs[i];
        const ringside_shape *shape = &run->inputs[i].shape;
        size_t count;
        if (!shape_matches(&value->shape, shape) || !shape_elements(shape, &count))
            return fail(run->error, -EINVAL, "input \"%s\" has the shape %s, not %s", value->name,
                        shape_text(shape).text, shape_text(&value->shape).text);
        body->inputs[i]->shape = *shape;
        body->inputs[i]->count = count;
    }
    return 0;
}

/* The frame that has seen these shapes, else the one that has gone unused for longest. */
static int choose_frame(struct machine *machine, const struct run *run)
{
    if (has_input_shapes(machine->frame, run))
        return 0;
    struct frame *end = machine->frames + machine->frame_count;
    struct frame *oldest = machine->frames;
    struct frame *frame = machine->frames;
    for (; frame < end && !has_input_shapes(frame, run); frame++)
        if (frame->last_used < oldest->last_used)
            oldest = frame;
    machine->frame = frame < end ? frame : oldest;
    machine->frame->last_used = ++machine->frame_uses;
    return frame < end ? 0 : adopt_input_shapes(oldest, run);
}

/* False if a static output does not fit. A dynamic one is then computed in temporary memory, so
 * that the caller learns every shape at once. */
static bool offer_outputs(struct machine *machine, const struct run *run)
{
    const struct schedule *schedule = machine->schedule;
    const struct node *result = schedule->model->graph->result;
    struct tensor *const *tensors = machine->frame->bodies[BLOCK_TICK].outputs;
    bool fits = true;
    for (size_t i = 0; i < result->input_count; i++) {
        const struct storage *storage = schedule_storage(schedule, result->inputs[i]);
        struct run_tensor *output = &run->outputs[i];
        machine->rooms[storage - schedule->storages] =
            (struct room){output->data, output->capacity};
        if (!storage->is_dynamic && storage->bytes > output->capacity) {
            output->shape = tensors[i]->shape;
            fits = false;
        } else if (storage->is_dynamic) {
            const struct tensor *owner =
                &machine->frame->tensors[schedule_tensor(schedule, storage->owner)];
            machine->frame->epoch += tensor_bytes(owner) > output->capacity;
        }
    }
    return fits;
}

static int collect_shapes(struct machine *machine, const struct run *run)
{
    const struct body *body = &machine->frame->bodies[BLOCK_TICK];
    int status = 0;
    for (size_t i = 0; i < body->graph->result->input_count; i++) {
        const struct tensor *tensor = body->outputs[i];
        run->outputs[i].shape = tensor->shape;
        if (machine->has_spilled && tensor_bytes(tensor) > run->outputs[i].capacity)
            status = fail(&machine->error, -EMSGSIZE,
                          "output \"%s\" has the shape %s, which needs %zu bytes; it has %zu",
                          body->graph->outputs[i].name, shape_text(&tensor->shape).text,
                          tensor_bytes(tensor), run->outputs[i].capacity);
    }
    return status;
}

__attribute__((noinline)) static int run_dynamic(const struct executable *executable,
                                                 struct machine *machine, const struct run *run)
{
    int status = choose_frame(machine, run);
    if (status < 0)
        return status;
    machine->callers_spill_limit = run->max_temporary_bytes;
    if (!offer_outputs(machine, run))
        return fail(run->error, -EMSGSIZE, "an output is larger than the room that it was given");
    status = run_frame(machine->frame, executable, run);
    if (status == 0)
        status = collect_shapes(machine, run);
    machine_finish_run(machine, status);
    return report(machine, run, status);
}

int native_run(const struct executable *executable, struct instance *instance,
               const struct run *run)
{
    struct machine *machine = (struct machine *)instance;
    if (executable->has_dynamic_shapes)
        return run_dynamic(executable, machine, run);
    return report(machine, run, run_frame(machine->frames, executable, run));
}
