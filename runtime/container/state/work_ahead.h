/* The work ahead for a session's keys: whose comes next, and what is under way. */
#pragma once

#include "container/state/keys.h"

/* A key's job, while it is under way. */
struct key_job {
    struct ahead_job job;
    struct key *key; /* NULL if there is none */
    char *arranged;  /* for key_point_inputs() */
};

struct work_ahead {
    struct key_store *store;

    /* Keys for idle time. Those that have changed wait in a queue. The forecast follows the order
     * in which keys last took their turns, and the sweep covers all after a swap or a reset. */
    uint32_t first_waiting;
    uint32_t last_waiting;
    uint32_t last_advanced;
    bool keeps_turns;  /* the last key was the one that the forecast had */
    uint32_t next_key; /* then the one to come, until it is ready */
    uint32_t forecast; /* the key before the next one to prepare */
    uint32_t forecasts_left;
    uint32_t sweep;

    /* The first is for a key on its own. It works in the instance, where anyone can displace it.
     * The rest are the batch, and each has its scratch here. */
    struct key_job jobs[1 + MAX_AHEAD_JOBS];
    const struct pooled_instance *instance;
    uint64_t ticket;
    size_t batch_size;
    size_t batch_count;
    bool has_batch_begun;

    size_t input_count;
    size_t scratch_bytes;
    void *pages;
    size_t page_bytes;
};

/* For a store that is planned, and stays where it is. `program` can be NULL, as for
 * session_plan(). False if `page_bytes` would overflow. */
bool work_ahead_plan(struct work_ahead *work, struct key_store *store,
                     const struct signature *signature, const struct program *program);
int work_ahead_allocate(struct work_ahead *work, int node, struct error *error);
void work_ahead_destroy(struct work_ahead *work);

/* The rest is for the worker. */

/* Any key can be out of date now. */
void work_ahead_start_over(struct work_ahead *work);

/* Before the keys themselves are made anew. */
void work_ahead_forget(struct work_ahead *work);

/* Whatever was computed from the key is void. */
void work_ahead_discard(struct work_ahead *work, struct key *key);

/* The same, and it is to be redone in idle time. */
void work_ahead_note_change(struct work_ahead *work, struct key *key);

/* A request has advanced the key by one row. */
void work_ahead_note_turn(struct work_ahead *work, struct key *key);

static inline bool key_has_work_ahead(const struct key *key, const struct runner *runner)
{
    return key->ahead_for == runner->generation && key->lag.rows == 0;
}

/* For a request's run on a key that is rolled: does what is left, and sets `run->ahead`. */
int work_ahead_finish(struct work_ahead *work, const struct runner *runner, struct key *key,
                      struct run *run);

/* False if nothing was left. */
bool work_ahead_do_slice(struct work_ahead *work, const struct runner *runner);

/* Whether another session's work ahead on that instance would undo some of this one's. */
static inline bool work_ahead_holds_instance(const struct work_ahead *work)
{
    return work->jobs[0].key != NULL;
}
