/* A session's states and windows, as its requests and idle time advance them. */
#pragma once

#include "container/runner.h"
#include "container/state/saved_keys.h"
#include "container/state/work_ahead.h"

#include <assert.h>

struct keyed_state {
    struct key_store store;
    char *arranged; /* for key_point_inputs(), in a request */

    uint64_t seen_serial;
    uint64_t seen_resets;
    uint64_t resumed_weights; /* that the states came from, if another process had them; else 0 */

    struct work_ahead work;
};

/* The two steps of making one, as for a session. Destroy it even after a failure. */
int keyed_state_plan(struct keyed_state *state, const struct signature *signature,
                     uint32_t key_count, const struct program *program, size_t *bytes,
                     struct error *error);
int keyed_state_allocate(struct keyed_state *state, void *shared, int node, struct error *error);
void keyed_state_destroy(struct keyed_state *state);

/* key_store_resume(). If the next runner has other weights, its `on-swap` applies. */
int keyed_state_resume(struct keyed_state *state, uint64_t answered, struct error *error);

/* Fills in what never changes about a run's carried inputs and their outputs. */
void keyed_state_describe(const struct keyed_state *state, struct run *run);

/* The rest is for when no run of the session is pending. */

/* Notes a reset that the runner's generation has brought. The calls below do this themselves. */
void keyed_state_follow(struct keyed_state *state, const struct runner *runner);

/* For a store that will run no more: lets the client read every key by itself. */
void keyed_state_put_to_rest(struct keyed_state *state, const struct runner *runner);

/* On entry each window's input points at the request's row. Finishes the key's work ahead. */
int keyed_state_begin(struct keyed_state *state, const struct runner *runner, uint32_t key,
                      struct run *run);

/* After a run that succeeded. Fails with -EDOM if a next state holds NaN or infinity, and with
 * -EINVAL if it has another shape. */
int keyed_state_check(const struct keyed_state *state, struct run *run);

/* Before the commit of a run on a past row, so that it does not advance the key's generator. */
void keyed_state_keep_generator(struct keyed_state *state, uint32_t key);

/* After the check. Until then the key is as it was. */
void keyed_state_commit(struct keyed_state *state, uint32_t key);

/* Instead, after a run that gave NaN though its inputs, apart from windows, were finite. Where the
 * past rows are the likely cause, keeping the new ones out would keep those in for ever. So from
 * the second such failure on, finite rows enter. Returns whether they did. */
bool keyed_state_slide_past_nan(struct keyed_state *state, uint32_t key);

/* Adds the request's rows to the windows without a run. With `finite_only`, it fails with -EDOM and
 * no message for rows that hold NaN or infinity. */
int keyed_state_skip(struct keyed_state *state, const struct runner *runner, uint32_t key,
                     struct run *run, bool finite_only);

uint64_t keyed_state_step(const struct keyed_state *state, uint32_t key);

/* Whether a window of the key still holds some of the rows that it started with. */
bool keyed_state_is_padded(const struct keyed_state *state, uint32_t key);

/* `key` can be RINGSIDE_ALL_KEYS. */
void keyed_state_reset(struct keyed_state *state, const struct runner *runner, uint32_t key);
void keyed_state_read(struct keyed_state *state, const struct runner *runner, uint32_t key,
                      char *record);
int keyed_state_write(struct keyed_state *state, const struct runner *runner, uint32_t key,
                      const char *record, struct error *error);

/* Puts `values` in the place of a key's state, or of the past rows of its window. */
void keyed_state_preset(struct keyed_state *state, const struct runner *runner, uint32_t key,
                        const struct carried_input *carried, const void *values);

/* One slice of idle work. False if none was left. */
bool keyed_state_work(struct keyed_state *state, const struct runner *runner);
