#include "container/state/keys.h"

#include "base/checked.h"
#include "base/convert.h"
#include "base/generator.h"
#include "base/pages.h"
#include "container/state/frames.h"
#include "container/state/saved_keys.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

/* Places `bytes` at the aligned `*end`. */
static bool append(size_t *end, size_t bytes, size_t *offset)
{
    *offset = *end;
    return checked_add(*end, bytes, end) && checked_align(*end, TENSOR_ALIGNMENT, end);
}

static bool place_part(struct key_store *store, struct key_part *part)
{
    if (!checked_add(store->record_bytes, part->tensor->bytes, &store->record_bytes))
        return false;
    if (!part->carried->is_window)
        return append(&store->state_bytes, part->tensor->bytes, &part->offset);
    part->window = window_layout_of(part->carried, part->tensor->type);
    if (part->window.rows > UINT32_MAX)
        return false;
    if (part->window.rows > store->window_rows)
        store->window_rows = (uint32_t)part->window.rows;
    return append(&store->window_bytes, part->tensor->bytes, &part->offset) &&
           append(&store->window_bytes, part->window.lanes * part->window.row_bytes,
                  &part->oldest_offset);
}

int key_store_plan(struct key_store *store, const struct signature *signature, uint32_t key_count,
                   size_t ahead_bytes, struct error *error)
{
    const struct carry *carry = &signature->carry;
    *store = (struct key_store){.key_count = key_count, .record_bytes = sizeof(uint64_t)};
    store->parts = calloc(carry->count, sizeof *store->parts);
    if (!store->parts)
        return fail_memory(error);
    bool fits = checked_align(ahead_bytes, TENSOR_ALIGNMENT, &store->ahead_bytes);
    /* States first and then windows, which is their order in a record. */
    for (int windows = 0; windows <= 1; windows++) {
        for (size_t i = 0; i < carry->count && fits; i++) {
            if (carry->items[i].is_window != windows)
                continue;
            struct key_part *part = &store->parts[store->part_count++];
            *part = (struct key_part){&carry->items[i], .tensor = &signature->carried[i]};
            fits = place_part(store, part);
        }
    }
    for (size_t i = 0; i < carry->count; i++)
        if (frames_need_arranging(&carry->items[i].history))
            store->arranged_bytes = store->window_bytes;
    /* A generator is the last state, and its few words take one aligned place. */
    store->has_generator = carry->has_generator;
    store->reset_bytes = store->state_bytes - (carry->has_generator ? TENSOR_ALIGNMENT : 0);
    store->sizes = (struct states_sizes){STATES_VERSION,     signature_fingerprint(signature),
                                         store->state_bytes, store->window_bytes,
                                         store->part_count,  key_count};
    size_t each; /* in private memory */
    if (fits && states_lay_out(&store->sizes, &store->layout) &&
        checked_add(sizeof(struct key), store->ahead_bytes, &each) &&
        checked_multiply(each, key_count, &store->page_bytes) &&
        checked_add(store->page_bytes, store->layout.bytes, &store->total_bytes))
        return 0;
    return fail(error, -ENOSPC, "the states of %u keys are too large to address", key_count);
}

static int start_generators(struct key_store *store, struct error *error)
{
    uint64_t entropy;
    if (getrandom(&entropy, sizeof entropy, 0) < 0)
        return fail_system(error, -errno, "cannot seed the random draws");
    for (uint32_t i = 0; i < store->key_count; i++) {
        uint64_t *generator = key_generator(store, i);
        generator[GENERATOR_ENTROPY] = entropy;
        generator[GENERATOR_KEY] = i;
    }
    return 0;
}

int key_store_allocate(struct key_store *store, void *shared, int node, struct error *error)
{
    size_t count = store->key_count;
    const struct states_layout *layout = &store->layout;
    size_t own_bytes = shared ? 0 : layout->bytes;
    store->page_bytes += own_bytes;
    int status = pages_allocate(store->page_bytes, node, &store->pages, error);
    if (status < 0)
        return status;
    char *base = shared ? shared : store->pages;
    store->header = (struct states_header *)base;
    store->saved_keys = (struct saved_key *)(base + layout->keys);
    store->states = base + layout->states;
    store->windows = base + layout->windows;
    store->aheads = (char *)store->pages + own_bytes;
    store->keys = (struct key *)(store->aheads + count * store->ahead_bytes);
    return 0;
}

int key_store_format(struct key_store *store, struct error *error)
{
    for (uint32_t i = 0; i < store->key_count; i++)
        store->keys[i].state_buffer = store->keys[i].window_buffer = i;
    store->spare_buffer = store->spare_window = store->key_count;
    key_store_save_all(store);
    return store->has_generator ? start_generators(store, error) : 0;
}

void key_store_destroy(struct key_store *store)
{
    pages_free(store->pages, store->page_bytes);
    free(store->parts);
    *store = (struct key_store){0};
}

void key_store_describe_inputs(const struct key_store *store, struct run_tensor *inputs)
{
    for (size_t i = 0; i < store->part_count; i++) {
        const struct key_part *part = &store->parts[i];
        inputs[part->carried->input] =
            (struct run_tensor){.capacity = part->tensor->bytes, .shape = part->tensor->shape};
    }
}

static void catch_up_on_resets(struct key_store *store, struct key *key)
{
    if (key->state_epoch == store->state_epoch && key->window_epoch == store->window_epoch)
        return;
    key->step = key->ahead_for = 0;
    key->trust = WINDOW_UNTRIED;
    if (key->window_epoch != store->window_epoch) {
        memset(key_windows(store, key), 0, store->window_bytes);
        key->rows_sent = 0;
    }
    key->window_epoch = store->window_epoch;
    if (key->state_epoch != store->state_epoch) {
        memset(key_states(store, key->state_buffer), 0, store->reset_bytes);
        key->initial_for = 0;
    }
    key->state_epoch = store->state_epoch;
    key_save(store, key);
}

void key_catch_up(struct key_store *store, struct key *key, const struct runner *runner)
{
    catch_up_on_resets(store, key);
    if (key->initial_for == STATES_ARE_OWN || key->initial_for == runner->generation)
        return;
    const struct program *program = runner->program;
    for (size_t i = 0; i < store->part_count; i++) {
        const struct key_part *part = &store->parts[i];
        const struct declared_state *state = program_find_state(program, part->carried->input);
        if (state)
            memcpy(key_states(store, key->state_buffer) + part->offset,
                   runner->constants[state->initial], part->tensor->bytes);
    }
    key->ahead_for = 0;
    key->initial_for = runner->generation;
}

/* Returns the buffer that the key had, which is the spare one now. */
static const char *take_spare_window(struct key_store *store, struct key *key)
{
    const char *old = key_windows(store, key);
    uint32_t spare = store->spare_window;
    store->spare_window = key->window_buffer;
    key->window_buffer = spare;
    return old;
}

void key_roll(struct key_store *store, struct key *key)
{
    if (key->rolled || store->window_bytes == 0)
        return;
    const char *from = take_spare_window(store, key);
    char *to = key_windows(store, key);
    for (size_t i = 0; i < store->part_count; i++) {
        const struct key_part *part = &store->parts[i];
        size_t row = part->window.row_bytes;
        for (size_t lane = 0; lane < part->window.lanes; lane++) {
            size_t rows = part->offset + lane * part->window.rows * row;
            memcpy(to + part->oldest_offset + lane * row, from + rows, row);
            memcpy(to + rows, from + rows + row, (part->window.rows - 1) * row);
        }
    }
    key->rolled = true;
    key_save(store, key);
}

void key_point_inputs(const struct key_store *store, const struct key *key, char *arranged,
                      struct run_tensor *inputs)
{
    for (size_t i = 0; i < store->part_count; i++) {
        const struct key_part *part = &store->parts[i];
        char *data = part->carried->is_window ? key_windows(store, key)
                                              : key_states(store, key->state_buffer);
        if (frames_need_arranging(&part->carried->history)) {
            frames_arrange(&part->carried->history, part->tensor, arranged + part->offset,
                           data + part->offset);
            data = arranged;
        }
        inputs[part->carried->input].data = data + part->offset;
    }
}

static char *last_row(const struct key_part *part, char *windows, size_t lane)
{
    return windows + part->offset + ((lane + 1) * part->window.rows - 1) * part->window.row_bytes;
}

void key_fill_windows(const struct key_store *store, struct key *key)
{
    for (size_t i = 0; i < store->part_count; i++) {
        const struct key_part *part = &store->parts[i];
        for (size_t lane = 0; lane < part->window.lanes; lane++) {
            char *last = last_row(part, key_windows(store, key), lane);
            for (size_t age = 1; age < part->window.rows; age++)
                memcpy(last - age * part->window.row_bytes, last, part->window.row_bytes);
        }
    }
}

static bool is_finite(const struct key_part *part, const void *values, size_t bytes)
{
    size_t count = bytes / ringside_type_size(part->tensor->type);
    return find_nan_or_infinity(values, part->tensor->type, count) == count;
}

bool key_last_rows_are_finite(const struct key_store *store, const struct key *key)
{
    for (size_t i = 0; i < store->part_count; i++) {
        const struct key_part *part = &store->parts[i];
        for (size_t lane = 0; lane < part->window.lanes; lane++)
            if (!is_finite(part, last_row(part, key_windows(store, key), lane),
                           part->window.row_bytes))
                return false;
    }
    return true;
}

bool key_windows_are_finite(const struct key_store *store, const struct key *key)
{
    for (size_t i = 0; i < store->part_count; i++) {
        const struct key_part *part = &store->parts[i];
        if (part->carried->is_window &&
            !is_finite(part, key_windows(store, key) + part->offset, part->tensor->bytes))
            return false;
    }
    return true;
}

void key_read_record(const struct key_store *store, const struct key *key, char *record)
{
    const char *states = key_states(store, key->state_buffer);
    const char *windows = key_windows(store, key);
    struct saved_key saved = key_as_saved(key);
    record = mempcpy(record, &key->step, sizeof key->step);
    for (size_t i = 0; i < store->part_count; i++) {
        const struct key_part *part = &store->parts[i];
        size_t bytes = part->tensor->bytes;
        struct saved_part saved_part = key_part_as_saved(part);
        if (part->carried->is_window)
            states_read_window(&saved_part, &saved, windows, record);
        else
            memcpy(record, states + part->offset, bytes);
        record += bytes;
    }
}

int key_part_check_finite(const struct key_part *part, const void *values, struct error *error)
{
    size_t count = part->tensor->bytes / ringside_type_size(part->tensor->type);
    size_t element = find_nan_or_infinity(values, part->tensor->type, count);
    if (element == count)
        return 0;
    return fail(error, -EDOM,
                "state \"%s\" would hold NaN or infinity at element %zu; it is unchanged",
                part->tensor->name, element);
}

void key_adopt_spare(struct key_store *store, struct key *key)
{
    uint32_t old = key->state_buffer;
    key->state_buffer = store->spare_buffer;
    store->spare_buffer = old;
    key->initial_for = STATES_ARE_OWN;
}

static char *staged_states(const struct key_store *store)
{
    return key_states(store, store->spare_buffer);
}

int key_stage_record(struct key_store *store, uint32_t key, const char *record, struct error *error)
{
    const char *values = record + sizeof(uint64_t);
    for (size_t i = 0; i < store->part_count && !store->parts[i].carried->is_window; i++) {
        const struct key_part *part = &store->parts[i];
        char *copy = memcpy(staged_states(store) + part->offset, values, part->tensor->bytes);
        int status = key_part_check_finite(part, copy, error);
        if (status < 0)
            return fail_within(error, status, "key %u", key);
        values += part->tensor->bytes;
    }
    return 0;
}

static bool is_zeros(const char *bytes, size_t count)
{
    return count == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, count - 1) == 0);
}

int key_write_record(struct key_store *store, struct key *key, const char *record,
                     struct error *error)
{
    int status = key_stage_record(store, (uint32_t)(key - store->keys), record, error);
    if (status < 0)
        return status;
    key_adopt_spare(store, key);
    take_spare_window(store, key);
    memcpy(&key->step, record, sizeof key->step);
    record += sizeof key->step;
    /* A record says no more than its step count, which a swap can have reset. */
    key->rows_sent = key->step < store->window_rows ? (uint32_t)key->step : store->window_rows;
    for (size_t i = 0; i < store->part_count; i++) {
        const struct key_part *part = &store->parts[i];
        if (part->carried->is_window) {
            char *copy =
                memcpy(key_windows(store, key) + part->offset, record, part->tensor->bytes);
            if (key->rows_sent == 0 && !is_zeros(copy, part->tensor->bytes))
                key->rows_sent = 1;
        }
        record += part->tensor->bytes;
    }
    key->trust = WINDOW_UNTRIED;
    key->rolled = false;
    key->ahead_for = 0;
    key_save(store, key);
    return 0;
}
