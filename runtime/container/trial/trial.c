#include "container/trial/trial.h"

#include "base/convert.h"
#include "container/session.h"
#include "container/state/frames.h"
#include "container/trial/comparison.h"
#include "shm/clock.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_OUTPUT_BYTES 4096
#define LARGE_ARENA_BYTES ((size_t)16 << 20)
#define SLOW_ENOUGH_TO_TIME_ONCE (100 * MILLISECOND)

/* A session with one key, whose request is never committed, so that it can be repeated. */
struct trial {
    const struct compiled_model *model;
    struct session session;
    struct runner runner;
    struct instance_pool *temporary;
    struct tensor_list inputs;  /* the signature's */
    struct tensor_list outputs; /* the program's; the states among them lie in the session */
    struct run run;
    int64_t run_ns;
};

/* The model's own description of the `index`th of `count` given inputs. */
static const ringside_tensor *expected_input(const struct compiled_model *model, size_t count,
                                             size_t index)
{
    const struct signature_side *visible = &model->signature.inputs;
    return count == visible->count ? &visible->tensors[index] : &model->program->inputs[index];
}

static int check_input_count(const struct compiled_model *model, size_t count, struct error *error)
{
    const struct signature_side *visible = &model->signature.inputs;
    if (count == visible->count || count == visible->program_count - model->program->has_generator)
        return 0;
    return fail(error, -EINVAL, "the model takes %zu inputs, not %zu", visible->count, count);
}

static const struct named_tensor *given_for(const struct signature_side *visible,
                                            const struct tensor_list *given, size_t input)
{
    if (given->count > visible->count)
        return input < given->count ? &given->items[input] : NULL;
    for (size_t i = 0; i < visible->count; i++)
        if (visible->program_index[i] == input)
            return &given->items[i];
    return NULL;
}

/* Appends an input of the signature, with the values of `given` or else zeros. */
static int add_input(struct trial *trial, const ringside_tensor *info, const ringside_shape *shape,
                     const void *given, struct error *error)
{
    struct named_tensor *copy =
        tensor_list_add(&trial->inputs, info->name, info->type, shape, error);
    int status = copy ? named_tensor_allocate(copy, error) : -ENOMEM;
    if (status == 0 && given)
        memcpy(copy->owned, given, copy->info.bytes);
    return status;
}

static int take_plain_input(struct trial *trial, size_t input, const struct named_tensor *given,
                            struct error *error)
{
    const ringside_tensor *wanted = &trial->model->program->inputs[input];
    int status = tensor_check(wanted, &given->info, "input", error);
    if (status == 0)
        status = add_input(trial, wanted, &given->info.shape, given->data, error);
    if (status == 0)
        trial->run.inputs[input] =
            (struct run_tensor){.capacity = trial->inputs.items[trial->inputs.count - 1].info.bytes,
                                .shape = given->info.shape};
    return status;
}

/* The last of the trial's inputs gets the window's newest row. */
static int take_whole_window(struct trial *trial, const struct carried_input *window,
                             const struct named_tensor *given, struct error *error)
{
    void *frames = NULL;
    if (frames_need_arranging(&window->history)) {
        if (!(frames = malloc(given->info.bytes)))
            return fail_memory(error);
        frames_unarrange(&window->history, &given->info, frames, given->data);
    }
    const void *rows = frames ? frames : given->data;
    struct window_layout layout = window_layout_of(window, given->info.type);
    window_read_last_row(&layout, rows, trial->inputs.items[trial->inputs.count - 1].owned);
    keyed_state_preset(trial->session.state, &trial->runner, 0, window, rows);
    free(frames);
    return 0;
}

/* `given` is a state, a whole window, or the last row of a window. */
static int take_carried_input(struct trial *trial, const struct carried_input *carried,
                              const struct named_tensor *given, struct error *error)
{
    ringside_tensor whole = trial->model->program->inputs[carried->input];
    whole.shape = carried->shape;
    ringside_tensor row = whole;
    if (carried->is_window)
        row.shape = window_row_shape(carried);
    bool is_row = carried->is_window && !shape_equal(&given->info.shape, &whole.shape);
    int status = tensor_check(is_row ? &row : &whole, &given->info, "input", error);
    if (status == 0 && carried->is_window)
        status = add_input(trial, &row, &row.shape, is_row ? given->data : NULL, error);
    if (status < 0 || is_row || !given->data)
        return status;
    if (carried->is_window)
        return take_whole_window(trial, carried, given, error);
    keyed_state_preset(trial->session.state, &trial->runner, 0, carried, given->data);
    return 0;
}

static int take_inputs(struct trial *trial, const struct tensor_list *inputs, struct error *error)
{
    const struct signature *signature = &trial->model->signature;
    int status = 0;
    for (size_t i = 0; i < signature->inputs.program_count && status == 0; i++) {
        const struct named_tensor *given = given_for(&signature->inputs, inputs, i);
        const struct carried_input *carried = carry_find_input(&signature->carry, i);
        if (given)
            status = carried ? take_carried_input(trial, carried, given, error)
                             : take_plain_input(trial, i, given, error);
    }
    return status;
}

static bool is_state(const struct trial *trial, size_t output)
{
    return carry_find_output(&trial->model->signature.carry, output) != NULL;
}

static int give_room(struct trial *trial, size_t output, size_t bytes, struct error *error)
{
    struct named_tensor *tensor = &trial->outputs.items[output];
    tensor->info.bytes = bytes;
    int status = named_tensor_allocate(tensor, error);
    trial->run.outputs[output].data = tensor->owned;
    trial->run.outputs[output].capacity = bytes;
    return status;
}

static int add_output(struct trial *trial, size_t output, struct error *error)
{
    const ringside_tensor *info = &trial->model->program->outputs[output];
    if (!tensor_list_add(&trial->outputs, info->name, info->type, &(ringside_shape){0}, error))
        return -ENOMEM;
    if (is_state(trial, output))
        return 0;
    size_t bytes = shape_is_dynamic(&info->shape) ? FIRST_OUTPUT_BYTES : info->bytes;
    return give_room(trial, output, bytes, error);
}

/* A few runs are not worth faulting in the large arena that some channel has claimed. */
static int create_temporary(struct trial *trial, struct generation *generation, bool is_brief,
                            struct error *error)
{
    struct compiled_model *model = generation->model;
    bool is_grown = model->program->can_outgrow_plan &&
                    compiled_model_usage(model).arena_bytes > LARGE_ARENA_BYTES;
    return is_brief && is_grown
               ? instance_pool_create_for_trial(model, &trial->temporary, error)
               : instance_pool_create(model, 1, &generation->node, 1, &trial->temporary, error);
}

static int create_runner(struct trial *trial, struct generation *generation,
                         struct pooled_instance *instance, bool is_brief, struct error *error)
{
    struct compiled_model *model = generation->model;
    const struct replica *replica;
    int status = generation_replica(generation, generation->node, &replica, error);
    if (status == 0 && !instance)
        status = create_temporary(trial, generation, is_brief, error);
    if (status < 0)
        return status;
    /* The session sees no other generation, so any number will do. */
    trial->runner = (struct runner){.backend = model->backend,
                                    .program = model->program,
                                    .executable = replica->executable,
                                    .constants = replica->constants,
                                    .instance = instance ? instance : trial->temporary->items,
                                    .generation = 1,
                                    .serial = 1};
    return 0;
}

static int trial_open(struct trial *trial, struct generation *generation,
                      struct pooled_instance *instance, bool is_brief,
                      const struct tensor_list *given, struct error *error)
{
    const struct compiled_model *model = generation->model;
    *trial = (struct trial){.model = model};
    int status = check_input_count(model, given->count, error);
    if (status == 0)
        status = create_runner(trial, generation, instance, is_brief, error);
    /* With no room for work ahead of its own, the key uses the instance's for each run. */
    if (status == 0)
        status = session_plan(&trial->session, &model->signature, 1, NULL, &(size_t){0}, error);
    if (status == 0)
        status = session_allocate(&trial->session, generation->node, error);
    if (status == 0)
        status = session_create_run(&trial->session, &trial->run, error);
    if (status == 0)
        status = take_inputs(trial, given, error);
    for (size_t i = 0; i < model->program->output_count && status == 0; i++)
        status = add_output(trial, i, error);
    return status;
}

static void trial_close(struct trial *trial)
{
    instance_pool_release(trial->temporary);
    tensor_list_free(&trial->inputs);
    tensor_list_free(&trial->outputs);
    session_free_run(&trial->run);
    session_destroy(&trial->session);
}

int trial_repeat(struct trial *trial)
{
    const struct runner *runner = &trial->runner;
    const struct signature_side *inputs = &trial->model->signature.inputs;
    for (size_t i = 0; i < inputs->count; i++)
        trial->run.inputs[inputs->program_index[i]].data = trial->inputs.items[i].owned;
    int status = session_begin(&trial->session, runner, 0, &trial->run);
    if (status == 0)
        status = session_run(runner, &trial->run);
    while (status == RUN_PENDING) {
        nanosleep(&(struct timespec){.tv_nsec = 10 * MICROSECOND}, NULL);
        status = runner->backend->poll(runner->instance->instance, &trial->run);
    }
    return status;
}

static int run_to_end(struct trial *trial)
{
    int64_t start = clock_now();
    int status = trial_repeat(trial);
    const struct runner *runner = &trial->runner;
    trial->run_ns = runner->backend->last_run_ns
                        ? runner->backend->last_run_ns(runner->instance->instance)
                        : clock_now() - start;
    return status;
}

/* A state that would change its shape explains a run's result, whether that is 0 or -EMSGSIZE. */
static int check_states_after(const struct trial *trial, int status, struct error *error)
{
    if (status < 0 && status != -EMSGSIZE)
        return status;
    const struct signature *signature = &trial->model->signature;
    for (size_t i = 0; i < signature->carry.count; i++) {
        const struct carried_input *state = &signature->carry.items[i];
        if (state->is_window)
            continue;
        const ringside_shape *next = &trial->run.outputs[state->output].shape;
        if (!shape_equal(&state->shape, next))
            return fail(error, -EINVAL, "state \"%s\" goes in as %s but comes out as %s",
                        signature->carried[i].name, shape_text(&state->shape).text,
                        shape_text(next).text);
    }
    return status;
}

/* Returns -EMSGSIZE again if no output asked for more. */
static int grow_outputs(struct trial *trial, struct error *error)
{
    int status = -EMSGSIZE;
    for (size_t i = 0; i < trial->outputs.count && status != -ENOMEM; i++) {
        const struct run_tensor *output = &trial->run.outputs[i];
        size_t bytes;
        if (!is_state(trial, i) &&
            shape_bytes(&output->shape, trial->outputs.items[i].info.type, &bytes) &&
            bytes > output->capacity)
            status = give_room(trial, i, bytes, error);
    }
    return status;
}

static int run_with_room(struct trial *trial, struct error *error)
{
    int status = run_to_end(trial);
    while (status == -EMSGSIZE && (status = grow_outputs(trial, error)) == 0)
        status = run_to_end(trial);
    return status;
}

static int move_output(struct trial *trial, size_t output, struct tensor_list *outputs,
                       struct error *error)
{
    struct named_tensor *from = &trial->outputs.items[output];
    const struct run_tensor *result = &trial->run.outputs[output];
    struct named_tensor *to =
        tensor_list_add(outputs, from->info.name, from->info.type, &result->shape, error);
    if (!to)
        return -ENOMEM;
    if (!is_state(trial, output)) {
        to->data = to->owned = from->owned;
        from->owned = NULL;
        return 0;
    }
    int status = named_tensor_allocate(to, error);
    if (status == 0)
        memcpy(to->owned, result->data, to->info.bytes);
    return status;
}

static int move_outputs(struct trial *trial, bool with_states, struct tensor_list *outputs,
                        struct error *error)
{
    int status = 0;
    for (size_t i = 0; i < trial->outputs.count && status == 0; i++)
        if (with_states || !is_state(trial, i))
            status = move_output(trial, i, outputs, error);
    return status;
}

/* The least of three: the first is cold, and any can be preempted. */
static int64_t time_runs(struct trial *trial)
{
    int64_t min = trial->run_ns;
    for (int i = 0; i < 2 && min < SLOW_ENOUGH_TO_TIME_ONCE && run_to_end(trial) == 0; i++)
        min = trial->run_ns < min ? trial->run_ns : min;
    return min > 0 ? min : 1;
}

static int run_once(struct generation *generation, const struct tensor_list *inputs,
                    bool with_states, struct tensor_list *outputs, struct error *error)
{
    struct trial trial;
    int status = trial_open(&trial, generation, NULL, true, inputs, error);
    if (status == 0)
        status = check_states_after(&trial, run_with_room(&trial, error), error);
    if (status == 0)
        status = move_outputs(&trial, with_states, outputs, error);
    trial_close(&trial);
    return status;
}

int trial_run(struct generation *generation, const struct tensor_list *inputs,
              struct tensor_list *outputs, struct error *error)
{
    return run_once(generation, inputs, false, outputs, error);
}

int trial_create(struct generation *generation, struct pooled_instance *instance,
                 const struct tensor_list *inputs, struct trial **trial, struct error *error)
{
    *trial = malloc(sizeof **trial);
    if (!*trial)
        return fail_memory(error);
    int status = trial_open(*trial, generation, instance, false, inputs, error);
    return status == 0 ? run_with_room(*trial, error) : status;
}

void trial_destroy(struct trial *trial)
{
    if (trial)
        trial_close(trial);
    free(trial);
}

static int run_zeros(struct generation *generation, struct pooled_instance *instance,
                     const ringside_shape *shapes, size_t max_bytes, struct tensor_list *outputs,
                     int64_t *run_ns, struct error *error)
{
    const struct signature_side *visible = &generation->model->signature.inputs;
    struct tensor_list zeros = {0};
    struct trial trial = {0};
    bool is_refused = false;
    int status = 0;
    for (size_t i = 0; i < visible->count && status == 0; i++) {
        const ringside_tensor *input = &visible->tensors[i];
        ringside_shape shape = shapes ? shapes[i] : smallest_shape(&input->shape);
        status = tensor_list_add(&zeros, input->name, input->type, &shape, error) ? 0 : -ENOMEM;
    }
    if (status == 0)
        status = trial_open(&trial, generation, instance, true, &zeros, error);
    if (status == 0) {
        trial.run.max_temporary_bytes = max_bytes;
        status = run_with_room(&trial, error);
        is_refused = status == -EDOM || status == -EINVAL;
        status = is_refused ? 0 : check_states_after(&trial, status, error);
    }
    if (status == 0 && !is_refused && run_ns)
        *run_ns = time_runs(&trial);
    if (status == 0 && !is_refused && outputs)
        status = move_outputs(&trial, true, outputs, error);
    trial_close(&trial);
    tensor_list_free(&zeros);
    return status;
}

int trial_warm(struct generation *generation, struct pooled_instance *instance, int64_t *run_ns,
               struct error *error)
{
    return run_zeros(generation, instance, NULL, 0, NULL, run_ns, error);
}

int trial_size(struct generation *generation, struct pooled_instance *instance,
               const ringside_shape *shapes, size_t max_bytes, struct tensor_list *outputs,
               int64_t *run_ns, struct error *error)
{
    return run_zeros(generation, instance, shapes, max_bytes, outputs, run_ns, error);
}

int trial_check(struct generation *generation, struct tensor_list *inputs,
                const struct tensor_list *expected, struct error *error)
{
    const struct compiled_model *model = generation->model;
    const struct signature_side *visible = &model->signature.outputs;
    bool has_states = expected->count == visible->program_count - model->program->has_generator;
    if (!has_states && expected->count != visible->count)
        return fail(error, -EINVAL, "the model gives %zu outputs, but %zu are recorded",
                    visible->count, expected->count);
    int status = check_input_count(model, inputs->count, error);
    for (size_t i = 0; i < inputs->count && status == 0; i++)
        status =
            convert_tensor(&inputs->items[i], expected_input(model, inputs->count, i)->type, error);
    struct tensor_list outputs = {0};
    if (status == 0)
        status = run_once(generation, inputs, has_states, &outputs, error);
    for (size_t i = 0; i < expected->count && status == 0; i++)
        status = compare_output(&outputs.items[i], &expected->items[i], error);
    tensor_list_free(&outputs);
    return status;
}
