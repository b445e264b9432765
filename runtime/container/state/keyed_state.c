#include "container/state/keyed_state.h"

#include "base/checked.h"
#include "base/pages.h"
#include "shm/tensor.h"

#include <ringside/client.h>
#include <string.h>

int keyed_state_plan(struct keyed_state *state, const struct signature *signature,
                     uint32_t key_count, const struct program *program, size_t *bytes,
                     struct error *error)
{
    *state = (struct keyed_state){0};
    struct key_store *store = &state->store;
    int status =
        key_store_plan(store, signature, key_count, program ? program->ahead_bytes : 0, error);
    if (status < 0)
        return status;
    if (!work_ahead_plan(&state->work, store, signature, program) ||
        !checked_add(store->total_bytes, state->work.page_bytes, bytes))
        return fail(error, -ENOSPC, "the work ahead is too large to address");
    return 0;
}

int keyed_state_allocate(struct keyed_state *state, void *shared, int node, struct error *error)
{
    int status = key_store_allocate(&state->store, shared, node, error);
    size_t bytes = state->store.arranged_bytes;
    if (status == 0 && bytes)
        status = pages_allocate(bytes, node, (void **)&state->arranged, error);
    return status < 0 ? status : work_ahead_allocate(&state->work, node, error);
}

void keyed_state_destroy(struct keyed_state *state)
{
    pages_free(state->arranged, state->store.arranged_bytes);
    work_ahead_destroy(&state->work);
    key_store_destroy(&state->store);
}

void keyed_state_describe(const struct keyed_state *state, struct run *run)
{
    key_store_describe_inputs(&state->store, run->inputs);
    for (size_t i = 0; i < state->store.part_count; i++) {
        const struct carried_input *carried = state->store.parts[i].carried;
        if (!carried->is_window)
            run->outputs[carried->output] = run->inputs[carried->input];
    }
}

int keyed_state_resume(struct keyed_state *state, uint64_t answered, struct error *error)
{
    state->resumed_weights = atomic_load(&state->store.header->weights);
    state->seen_serial = 0;
    work_ahead_forget(&state->work);
    return key_store_resume(&state->store, answered, error);
}

static bool is_reset_by(const struct keyed_state *state, const struct runner *runner)
{
    if (state->seen_serial)
        return runner->resets != state->seen_resets;
    return state->resumed_weights && state->resumed_weights != runner->weights &&
           !runner->keeps_states;
}

__attribute__((cold)) static void change_runner(struct keyed_state *state,
                                                const struct runner *runner)
{
    struct key_store *store = &state->store;
    /* A window survives, and so does the step count of a model with nothing else. */
    if (is_reset_by(state, runner) && store->reset_bytes) {
        store->state_epoch++;
        key_store_save_epochs(store);
    }
    atomic_store_explicit(&store->header->weights, runner->weights, memory_order_relaxed);
    state->seen_serial = runner->serial;
    state->seen_resets = runner->resets;
    work_ahead_start_over(&state->work);
}

void keyed_state_follow(struct keyed_state *state, const struct runner *runner)
{
    if (runner->serial != state->seen_serial)
        change_runner(state, runner);
}

void keyed_state_put_to_rest(struct keyed_state *state, const struct runner *runner)
{
    struct key_store *store = &state->store;
    keyed_state_follow(state, runner);
    for (uint32_t i = 0; i < store->key_count; i++)
        key_catch_up(store, &store->keys[i], runner);
    atomic_store(&store->header->place, STATES_AT_REST);
}

static struct key *find_key(struct keyed_state *state, const struct runner *runner, uint32_t index)
{
    keyed_state_follow(state, runner);
    key_catch_up(&state->store, &state->store.keys[index], runner);
    return &state->store.keys[index];
}

static void point_at_key(const struct keyed_state *state, const struct key *key, struct run *run)
{
    const struct key_store *store = &state->store;
    key_point_inputs(store, key, state->arranged, run->inputs);
    for (size_t i = 0; i < store->part_count && !store->parts[i].carried->is_window; i++)
        run->outputs[store->parts[i].carried->output].data =
            key_states(store, store->spare_buffer) + store->parts[i].offset;
}

static void write_rows(struct keyed_state *state, struct key *key, const struct run *run)
{
    struct key_store *store = &state->store;
    key_roll(store, key);
    for (size_t i = 0; i < store->part_count; i++) {
        const struct key_part *part = &store->parts[i];
        if (part->carried->is_window)
            window_write_last_row(&part->window, key_windows(store, key) + part->offset,
                                  run->inputs[part->carried->input].data);
    }
    if (store->fills_windows && key->rows_sent == 0) {
        key_fill_windows(store, key);
        work_ahead_discard(&state->work, key);
    }
}

int keyed_state_begin(struct keyed_state *state, const struct runner *runner, uint32_t key_index,
                      struct run *run)
{
    struct key *key = find_key(state, runner, key_index);
    write_rows(state, key, run);
    point_at_key(state, key, run);
    return work_ahead_finish(&state->work, runner, key, run);
}

static void advance(struct keyed_state *state, uint32_t index)
{
    struct key *key = &state->store.keys[index];
    key->rolled = false;
    key->step++;
    key->rows_sent += key->rows_sent < state->store.window_rows;
    state->store.unsaved = key;
    work_ahead_note_turn(&state->work, key);
}

static int check_next_state(const struct key_part *part, struct run *run)
{
    struct run_tensor *next = &run->outputs[part->carried->output];
    if (shape_equal(&next->shape, &part->tensor->shape))
        return key_part_check_finite(part, next->data, run->error);
    error_set(run->error, "state \"%s\" would change from %s to %s", part->tensor->name,
              shape_text(&part->tensor->shape).text, shape_text(&next->shape).text);
    next->shape = part->tensor->shape;
    return -EINVAL;
}

int keyed_state_check(const struct keyed_state *state, struct run *run)
{
    const struct key_store *store = &state->store;
    for (size_t i = 0; i < store->part_count && !store->parts[i].carried->is_window; i++) {
        int status = check_next_state(&store->parts[i], run);
        if (status < 0)
            return status;
    }
    return 0;
}

void keyed_state_keep_generator(struct keyed_state *state, uint32_t key_index)
{
    const struct key_store *store = &state->store;
    if (store->has_generator)
        memcpy(key_generator(store, store->spare_buffer),
               key_generator(store, store->keys[key_index].state_buffer),
               store->state_bytes - store->reset_bytes);
}

void keyed_state_commit(struct keyed_state *state, uint32_t key_index)
{
    struct key *key = &state->store.keys[key_index];
    key_adopt_spare(&state->store, key);
    key->trust = WINDOW_PROVEN;
    advance(state, key_index);
}

bool keyed_state_slide_past_nan(struct keyed_state *state, uint32_t key_index)
{
    struct key_store *store = &state->store;
    struct key *key = &store->keys[key_index];
    if (store->window_bytes == 0 || !key_last_rows_are_finite(store, key))
        return false;
    if (key->trust == WINDOW_SUSPECT) {
        advance(state, key_index);
        return true;
    }
    if (key->trust == WINDOW_UNTRIED || !key_windows_are_finite(store, key))
        key->trust = WINDOW_SUSPECT;
    store->unsaved = key;
    return false;
}

int keyed_state_skip(struct keyed_state *state, const struct runner *runner, uint32_t key_index,
                     struct run *run, bool finite_only)
{
    struct key *key = find_key(state, runner, key_index);
    if (state->store.window_bytes == 0)
        return 0;
    write_rows(state, key, run);
    if (finite_only && !key_last_rows_are_finite(&state->store, key))
        return -EDOM;
    if (key->trust == WINDOW_PROVEN)
        key->trust = WINDOW_UNTRIED;
    advance(state, key_index);
    return 0;
}

bool keyed_state_is_padded(const struct keyed_state *state, uint32_t key_index)
{
    const struct key_store *store = &state->store;
    const struct key *key = &store->keys[key_index];
    return (key->window_epoch == store->window_epoch ? key->rows_sent : 0) < store->window_rows;
}

uint64_t keyed_state_step(const struct keyed_state *state, uint32_t key_index)
{
    const struct key_store *store = &state->store;
    const struct key *key = &store->keys[key_index];
    bool was_reset =
        key->state_epoch != store->state_epoch || key->window_epoch != store->window_epoch;
    return was_reset ? 0 : key->step;
}

void keyed_state_reset(struct keyed_state *state, const struct runner *runner, uint32_t key_index)
{
    struct key_store *store = &state->store;
    keyed_state_follow(state, runner);
    if (key_index == RINGSIDE_ALL_KEYS) {
        store->state_epoch++;
        store->window_epoch++;
        key_store_save_epochs(store);
        work_ahead_start_over(&state->work);
    } else {
        store->keys[key_index].state_epoch = store->state_epoch - 1;
        store->keys[key_index].window_epoch = store->window_epoch - 1;
        key_save(store, &store->keys[key_index]);
        work_ahead_note_change(&state->work, &store->keys[key_index]);
    }
}

void keyed_state_read(struct keyed_state *state, const struct runner *runner, uint32_t key_index,
                      char *record)
{
    key_read_record(&state->store, find_key(state, runner, key_index), record);
}

int keyed_state_write(struct keyed_state *state, const struct runner *runner, uint32_t key_index,
                      const char *record, struct error *error)
{
    int status = key_write_record(&state->store, find_key(state, runner, key_index), record, error);
    if (status == 0)
        work_ahead_note_change(&state->work, &state->store.keys[key_index]);
    return status;
}

void keyed_state_preset(struct keyed_state *state, const struct runner *runner, uint32_t key_index,
                        const struct carried_input *carried, const void *values)
{
    struct key_store *store = &state->store;
    struct key *key = find_key(state, runner, key_index);
    const struct key_part *part = store->parts;
    while (part->carried != carried)
        part++;
    key_roll(store, key);
    char *buffer =
        carried->is_window ? key_windows(store, key) : key_states(store, key->state_buffer);
    memcpy(buffer + part->offset, values, part->tensor->bytes);
    work_ahead_discard(&state->work, key);
}

bool keyed_state_work(struct keyed_state *state, const struct runner *runner)
{
    keyed_state_follow(state, runner);
    return work_ahead_do_slice(&state->work, runner);
}
