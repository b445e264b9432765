/* Steps whose shapes are not known until the run. */
#include "engine/exec/machine.h"
#include "engine/graph/passes/single_node.h"
#include "engine/ops/cost.h"

#include <assert.h>
#include <string.h>

/* NaN in every floating-point type, and far out of range as an index. */
#define POISON_BYTE 0xff

/* An iteration takes time even if its steps count for nothing. */
#define ITERATIONS_BETWEEN_CHECKS 64

int step_failed(const struct step *step, int status)
{
    return fail_within(step->call.error, status, "%s", node_text(step->scheduled->node).text);
}

static int run_views(const struct op_call *call)
{
    copy_views(call, call_step(call)->view_offsets);
    return 0;
}

int step_prepare(struct step *step, size_t *scratch_bytes)
{
    const struct node *node = step->scheduled->node;
    if (node->failure)
        return fail(step->call.error, -EINVAL, "%s", node->failure);
    struct op_prepare prepare = {
        .node = node,
        .state = node->state,
        .inputs = step->call.inputs,
        .outputs = step->call.outputs,
        .input_count = node->input_count,
        .output_count = node->output_count,
        .error = step->call.error,
        .params = memset((void *)step->call.params, 0, node->op->params_size),
        .view_offsets = step->view_offsets,
    };
    int status = node->op->prepare(&prepare);
    *scratch_bytes = prepare.scratch_bytes;
    bool is_idle =
        step->scheduled->shares_input || (step->scheduled->kind != STEP_CONTROL &&
                                          outputs_are_empty(prepare.outputs, prepare.output_count));
    if (is_idle)
        step->kernel = NULL;
    else
        step->kernel = prepare.run ? prepare.run : run_views;
    step->resume = is_idle ? NULL : prepare.resume;
    return status;
}

double step_work(const struct step *step)
{
    bool has_own_work = step->kernel && step->scheduled->kind != STEP_CONTROL;
    return has_own_work ? node_work_on(step->scheduled->node, step->call.inputs,
                                       (const struct tensor *const *)step->call.outputs)
                        : 0;
}

int step_run_counted(const struct op_call *call)
{
    const struct step *step = call_step(call);
    int status = budget_spend(&step->frame->machine->budget, step->work, call->error);
    return status < 0 ? status : step->kernel(call);
}

/* Nothing else marks the start of a static run. */
int step_run_first_counted(const struct op_call *call)
{
    budget_restart(&call_step(call)->frame->machine->budget);
    return step_run_counted(call);
}

static const struct scheduled_tensor *scheduled_of(const struct frame *frame,
                                                   const struct tensor *tensor)
{
    return &frame->machine->schedule->tensors[tensor - frame->tensors];
}

/* Static steps, and the plan, were built on what inference found. */
static int check_inferred(const struct op_call *call, const struct tensor *tensor,
                          const ringside_shape *shape)
{
    const struct value *value = scheduled_of(call_step(call)->frame, tensor)->value;
    if (shape_matches(&value->shape, shape))
        return 0;
    return fail(call->error, -EINVAL, "\"%s\" has the shape %s, where the model needs %s",
                value->name, shape_text(shape).text, shape_text(&value->shape).text);
}

int call_reserve(const struct op_call *call, struct tensor *tensor, size_t bytes, size_t keep)
{
    const struct step *step = call_step(call);
    uint32_t storage = scheduled_of(step->frame, tensor)->storage;
    if (!step->frame->machine->schedule->storages[storage].is_dynamic)
        return 0;
    void *memory;
    int status = frame_reserve(step, storage, bytes, keep, &memory);
    if (status == 0 && memory != tensor->data)
        frame_place(step->frame, storage, memory);
    return status;
}

static bool fits_in_memo(const struct step *step)
{
    for (size_t i = 0; i < step->call.output_count; i++)
        if (step->call.outputs[i] && tensor_bytes(step->call.outputs[i]) > REMEMBERED_BYTES)
            return false;
    return step->scheduled->kind == STEP_REMEMBERED;
}

static int place_outputs(const struct step *step, bool in_memo)
{
    int status = 0;
    for (size_t i = 0; i < step->call.output_count && status == 0; i++) {
        struct tensor *output = step->call.outputs[i];
        if (!output)
            continue;
        status = check_inferred(&step->call, output, &output->shape);
        if (status == 0 && in_memo)
            frame_place(step->frame, scheduled_of(step->frame, output)->storage,
                        (char *)step->memo + i * REMEMBERED_BYTES);
        else if (status == 0 && !step->scheduled->shares_input)
            status = call_reserve(&step->call, output, tensor_bytes(output), 0);
    }
    return status;
}

static int prepare_again(struct step *step)
{
    size_t scratch_bytes;
    int status = step_prepare(step, &scratch_bytes);
    if (status < 0)
        return status;
    step->work = step_work(step);
    bool in_memo = fits_in_memo(step);
    status = place_outputs(step, in_memo);
    if (status == 0 && step->kernel)
        status =
            frame_reserve(step, step->scheduled->scratch, scratch_bytes, 0, &step->call.scratch);
    if (status == 0 && step->kernel && in_memo) {
        status = step_run_counted(&step->call);
        step->kernel = NULL;
    }
    if (status == 0)
        step->epoch = step->frame->epoch;
    return status;
}

int step_run_shaped(const struct op_call *call)
{
    struct step *step = call_step(call);
    if (__builtin_expect(step->epoch != step->frame->epoch, 0)) {
        int status = prepare_again(step);
        if (status < 0)
            return status;
    }
    return step->kernel ? step_run_counted(call) : 0;
}

/* Records the values that decide the step's shapes, and says if they are those of the last time. */
static bool watch_values(const struct step *step, char *watched)
{
    bool are_same = true;
    size_t left = WATCHED_BYTES;
    for (uint32_t bits = step->scheduled->deciding; bits; bits &= bits - 1) {
        const struct tensor *input = step->call.inputs[__builtin_ctz(bits)];
        size_t bytes = tensor_bytes(input);
        if (bytes > left)
            return false;
        if (bytes && memcmp(watched, input->data, bytes) != 0) {
            memcpy(watched, input->data, bytes);
            are_same = false;
        }
        watched += bytes;
        left -= bytes;
    }
    return are_same;
}

int step_run_valued(const struct op_call *call)
{
    struct step *step = call_step(call);
    ringside_shape *shapes = step->memo;
    if (!watch_values(step, (char *)(shapes + call->output_count)) ||
        step->epoch != step->frame->epoch) {
        int status = prepare_again(step);
        if (status < 0)
            return status;
        for (size_t i = 0; i < call->output_count; i++)
            if (call->outputs[i] && !shape_equal(&shapes[i], &call->outputs[i]->shape)) {
                shapes[i] = call->outputs[i]->shape;
                step->epoch = ++step->frame->epoch;
            }
    }
    return step->kernel ? step_run_counted(call) : 0;
}

static void poison(const struct step *step, bool newborn)
{
    const struct machine *machine = step->frame->machine;
    for (uint32_t i = 0; i < machine->schedule->storage_count; i++) {
        const struct storage *storage = &machine->schedule->storages[i];
        if (storage->kind == STORAGE_ARENA && (newborn ? storage->first == step->scheduled->start
                                                       : storage->last == step->scheduled->end))
            memset(machine->rooms[i].data, POISON_BYTE, machine->rooms[i].capacity);
    }
}

int step_run_poisoned(const struct op_call *call)
{
    const struct step *step = call_step(call);
    poison(step, true);
    int status = step->unpoisoned(call);
    poison(step, false);
    return status;
}

const struct body *call_body(const struct op_call *call, const struct graph *graph)
{
    const struct step *step = call_step(call);
    const struct body *body = &step->frame->bodies[step->scheduled->first_block];
    while (body->graph != graph)
        body++;
    return body;
}

int call_run_body(const struct op_call *call, const struct body *body)
{
    assert(body->graph->owner == call_step(call)->scheduled->node);
    struct budget *budget = &call_step(call)->frame->machine->budget;
    int status = budget_spend(budget, body->uncounted_work, call->error);
    return status < 0 ? status : body_run(body);
}

int call_count_iteration(const struct op_call *call)
{
    struct machine *machine = call_step(call)->frame->machine;
    if (machine->iterations++ < machine->options.loop_limit)
        return machine->iterations % ITERATIONS_BETWEEN_CHECKS
                   ? 0
                   : budget_check(&machine->budget, call->error);
    return fail(call->error, -EDOM,
                "the request needs more than %lld iterations; raise the model's loop-limit if that "
                "is intended",
                (long long)machine->options.loop_limit);
}

int call_set_shape(const struct op_call *call, struct tensor *tensor, const ringside_shape *shape)
{
    if (shape_equal(&tensor->shape, shape))
        return 0;
    size_t bytes;
    if (!shape_bytes(shape, tensor->type, &bytes))
        return fail(call->error, -EINVAL, "no tensor can have the shape %s",
                    shape_text(shape).text);
    int status = check_inferred(call, tensor, shape);
    if (status < 0)
        return status;
    tensor->shape = *shape;
    tensor->count = shape_product(shape, 0, shape->rank);
    call_step(call)->frame->epoch++;
    return 0;
}

int call_assign(const struct op_call *call, struct tensor *to, const struct tensor *from)
{
    assert(to->type == from->type);
    size_t bytes = tensor_bytes(from);
    call_step(call)->frame->machine->budget.work += (double)from->count; /* for the next check */
    int status = call_set_shape(call, to, &from->shape);
    if (status == 0)
        status = call_reserve(call, to, bytes, 0);
    if (status == 0 && bytes)
        memcpy(to->data, from->data, bytes);
    return status;
}
