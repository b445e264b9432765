/* A session is a model's signature with the states and windows of its keys. A request goes through
 * it in three steps, all on one generation: begin, run and commit. It knows no ring, lease or
 * thread, so whoever runs requests through one gets the same bits. One thread at a time uses it. */
#pragma once

#include "container/state/keyed_state.h"

struct session {
    const struct signature *signature;
    uint32_t key_count;
    struct keyed_state *state; /* NULL if the model carries nothing between requests */
    bool refuses_nan;          /* in outputs; the owner can change it between requests */
};

/* Works out the `bytes` that session_allocate() will take, so that they can be checked against a
 * limit. They include room for the work ahead of `program`, unless that is NULL. `signature` must
 * outlast the session. Destroy it even if either step fails. */
int session_plan(struct session *session, const struct signature *signature, uint32_t key_count,
                 const struct program *program, size_t *bytes, struct error *error);

/* On NUMA `node`. */
int session_allocate(struct session *session, int node, struct error *error);
void session_destroy(struct session *session);

/* Before the first request: makes each key's first row fill its windows. */
void session_fill_windows(struct session *session);

/* Makes a run with all of the program's tensors, whose failures go to `error`. The caller gives
 * data and capacity to those of the signature. Free it after a failure too. */
int session_create_run(const struct session *session, struct run *run, struct error *error);
void session_free_run(struct run *run);

/* The rest allocates nothing, and takes a key below `key_count`. */

/* On entry each window's input points at the request's row. Points the run at the key's states and
 * windows, and finishes its work ahead. */
static inline int session_begin(struct session *session, const struct runner *runner, uint32_t key,
                                struct run *run)
{
    assert(key < session->key_count);
    return session->state ? keyed_state_begin(session->state, runner, key, run) : 0;
}

/* After RUN_PENDING, the backend's poll() gives the result. */
static inline int session_run(const struct runner *runner, const struct run *run)
{
    return runner->backend->run(runner->executable, runner->instance->instance, run);
}

/* Before the commit of a past row, which leaves the random draws of live requests as they are. */
static inline void session_keep_generator(struct session *session, uint32_t key)
{
    if (session->state)
        keyed_state_keep_generator(session->state, key);
}

/* After a run that succeeded. Until then the key is as it was, and also if this fails, but see
 * keyed_state_slide_past_nan(). -EDOM means NaN in an output or a state, or infinity in a state. */
int session_commit(struct session *session, uint32_t key, struct run *run);

/* Instead of the three steps: adds the request's rows to the windows without a run. Only a run
 * could tell whether NaN or infinity in them does harm, so unless NaN is allowed such rows stay
 * out, and it fails with -EDOM and no message. */
static inline int session_skip(struct session *session, const struct runner *runner, uint32_t key,
                               struct run *run)
{
    assert(key < session->key_count);
    return session->state ? keyed_state_skip(session->state, runner, key, run, session->refuses_nan)
                          : 0;
}

/* How many requests the key has taken since its last reset; 0 for a key that has no state. */
static inline uint64_t session_step(const struct session *session, uint32_t key)
{
    return session->state && key < session->key_count ? keyed_state_step(session->state, key) : 0;
}

/* Whether a window of the key is not full yet. */
static inline bool session_is_padded(const struct session *session, uint32_t key)
{
    return session->state && key < session->key_count && keyed_state_is_padded(session->state, key);
}
