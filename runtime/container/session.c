#include "container/session.h"

#include "base/convert.h"
#include "shm/tensor.h"

#include <math.h>
#include <stdlib.h>

/* Up to this many floats, a loop in place is quicker than a call. */
#define FEW_FLOATS 16

int session_plan(struct session *session, const struct signature *signature, uint32_t key_count,
                 const struct program *program, size_t *bytes, struct error *error)
{
    *session = (struct session){.signature = signature, .key_count = key_count};
    *bytes = 0;
    if (signature->carry.count == 0)
        return 0;
    session->state = malloc(sizeof *session->state);
    if (!session->state)
        return fail_memory(error);
    return keyed_state_plan(session->state, signature, key_count, program, bytes, error);
}

int session_allocate(struct session *session, int node, struct error *error)
{
    if (!session->state)
        return 0;
    int status = keyed_state_allocate(session->state, NULL, node, error);
    return status < 0 ? status : key_store_format(&session->state->store, error);
}

void session_destroy(struct session *session)
{
    if (session->state)
        keyed_state_destroy(session->state);
    free(session->state);
    session->state = NULL;
}

void session_fill_windows(struct session *session)
{
    if (session->state)
        session->state->store.fills_windows = true;
}

static struct run_tensor *create_tensors(const struct signature_side *side)
{
    struct run_tensor *tensors = calloc(side->program_count + 1, sizeof *tensors);
    for (size_t i = 0; tensors && i < side->count; i++)
        tensors[side->program_index[i]].shape = side->tensors[i].shape;
    return tensors;
}

int session_create_run(const struct session *session, struct run *run, struct error *error)
{
    *run = (struct run){.inputs = create_tensors(&session->signature->inputs),
                        .outputs = create_tensors(&session->signature->outputs),
                        .error = error};
    if (!run->inputs || !run->outputs)
        return fail_memory(error);
    if (session->state)
        keyed_state_describe(session->state, run);
    return 0;
}

void session_free_run(struct run *run)
{
    free(run->inputs);
    free(run->outputs);
    *run = (struct run){0};
}

static size_t element_count(const struct run_tensor *tensor)
{
    size_t count = 1;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        count *= (size_t)tensor->shape.dims[axis];
    return count;
}

static bool has_nan(const float *values, size_t count)
{
    bool found = false;
    for (size_t i = 0; i < count; i++)
        found |= isnan(values[i]);
    return found;
}

static int check_outputs(const struct signature_side *outputs, const struct run *run)
{
    for (size_t i = 0; i < outputs->count; i++) {
        const ringside_tensor *tensor = &outputs->tensors[i];
        const struct run_tensor *output = &run->outputs[outputs->program_index[i]];
        size_t count = tensor->bytes / sizeof(float);
        if (tensor->type == RINGSIDE_FLOAT32 && count > 0 && count <= FEW_FLOATS &&
            !has_nan(output->data, count))
            continue;
        count = element_count(output);
        size_t element = find_nan(output->data, tensor->type, count);
        if (element < count)
            return fail(run->error, -EDOM,
                        "output \"%s\" is NaN at element %zu (allow-nan makes that an answer)",
                        tensor->name, element);
    }
    return 0;
}

static bool plain_inputs_are_finite(const struct signature *signature, const struct run *run)
{
    for (size_t i = 0; i < signature->inputs.count; i++) {
        size_t index = signature->inputs.program_index[i];
        size_t count = element_count(&run->inputs[index]);
        if (!carry_find_input(&signature->carry, index) &&
            find_nan_or_infinity(run->inputs[index].data, signature->inputs.tensors[i].type,
                                 count) < count)
            return false;
    }
    return true;
}

int session_commit(struct session *session, uint32_t key, struct run *run)
{
    int status = session->state ? keyed_state_check(session->state, run) : 0;
    if (status == 0 && session->refuses_nan)
        status = check_outputs(&session->signature->outputs, run);
    if (!session->state)
        return status;
    if (status == 0)
        keyed_state_commit(session->state, key);
    else if (status == -EDOM && plain_inputs_are_finite(session->signature, run) &&
             keyed_state_slide_past_nan(session->state, key))
        error_append(run->error, "; the row entered the window, as older rows may be the cause");
    return status;
}
