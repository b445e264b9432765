/* The memory behind a channel's keys: each one's states, windows, step count and work done ahead.
 * keyed_state.h says what requests do to it. */
#pragma once

#include "container/runner.h"
#include "container/signature.h"
#include "container/state/carry.h"
#include "shm/states.h"

#define MAX_KEYS (1u << 24)

/* A key's `initial_for` once a run or a client has given it states. */
#define STATES_ARE_OWN UINT64_MAX

/* What is known about the past rows in a key's windows. */
enum window_trust {
    WINDOW_UNTRIED, /* they include padding, or rows that no run has seen */
    WINDOW_PROVEN,  /* a run on them gave no NaN */
    WINDOW_SUSPECT, /* they may be why the last run gave NaN */
};

struct key {
    uint64_t step;
    uint64_t ahead_for;   /* the generation whose work ahead it holds; 0 for none */
    uint64_t initial_for; /* the generation whose initial states it holds; 0 for zeros */
    struct ahead_lag lag; /* of that work ahead, unless a job is under way */
    uint32_t state_epoch; /* behind the store's, its states count as zeros; windows likewise */
    uint32_t window_epoch;
    uint32_t state_buffer;
    uint32_t window_buffer;
    uint32_t next_waiting;
    uint32_t successor; /* the key that advanced after it last time, plus 1; or 0 */
    uint32_t rows_sent; /* since its windows were reset, up to the store's window_rows */
    enum window_trust trust;
    uint8_t job;  /* that is working ahead for it, plus 1; or 0 */
    bool waiting; /* for idle time */
    bool rolled;  /* its windows have moved up a row, and the last one is vacant */
};

/* One state or window, within a key's state buffer or window buffer. */
struct key_part {
    const struct carried_input *carried;
    const ringside_tensor *tensor;
    size_t offset;
    struct window_layout window;
    size_t oldest_offset; /* where a rolled window keeps the row that it dropped */
};

struct key_store {
    uint32_t key_count;
    uint32_t state_epoch;
    uint32_t window_epoch;
    size_t part_count;
    struct key_part *parts;
    struct key *keys;

    /* One buffer more than keys: a run writes to the spare one, which then changes places. */
    char *states;
    size_t state_bytes;
    size_t reset_bytes; /* those before the generator, which goes on through a reset */
    bool has_generator;
    uint32_t spare_buffer;

    char *windows; /* with a spare too, so that a crash never finds one half moved */
    uint32_t spare_window;
    size_t window_bytes;
    uint32_t window_rows;  /* of the longest */
    bool fills_windows;    /* with a key's first row, in place of zeros */
    size_t arranged_bytes; /* window_bytes, if some history has another order in the model; or 0 */
    char *aheads;
    size_t ahead_bytes;

    /* The memory that can be shared, which has the buffers too: saved_keys.h. */
    struct states_header *header;
    struct saved_key *saved_keys;
    const struct key *unsaved; /* that the request under way has changed; or NULL */
    struct states_sizes sizes;
    struct states_layout layout;

    size_t record_bytes; /* of ringside_read_state() */
    size_t total_bytes;
    void *pages;
    size_t page_bytes;
};

/* Works out the sizes, so that they can be checked against limits. `signature` must outlast the
 * store. Destroy it even if either step fails. */
int key_store_plan(struct key_store *store, const struct signature *signature, uint32_t key_count,
                   size_t ahead_bytes, struct error *error);

/* `shared` has `layout.bytes`, and is left alone; if it is NULL the store has memory of its own.
 * Before use, the store needs key_store_format() or key_store_resume(). */
int key_store_allocate(struct key_store *store, void *shared, int node, struct error *error);

/* For memory that is all zeros. */
int key_store_format(struct key_store *store, struct error *error);
void key_store_destroy(struct key_store *store);

/* Fills in what never changes about a run's carried inputs. */
void key_store_describe_inputs(const struct key_store *store, struct run_tensor *inputs);

/* The rest is for the worker. */

static inline char *key_states(const struct key_store *store, uint32_t buffer)
{
    return store->states + buffer * store->state_bytes;
}

static inline uint64_t *key_generator(const struct key_store *store, uint32_t buffer)
{
    return (uint64_t *)(key_states(store, buffer) + store->reset_bytes);
}

static inline char *key_windows(const struct key_store *store, const struct key *key)
{
    return store->windows + key->window_buffer * store->window_bytes;
}

static inline struct saved_part key_part_as_saved(const struct key_part *part)
{
    return (struct saved_part){part->offset, part->tensor->bytes, part->window.lanes,
                               part->window.row_bytes, part->oldest_offset};
}

/* Carries out the resets that the key has missed. If it has no states of its own, those that the
 * program declares get the runner's initial values. Call it before any other use of the key. */
void key_catch_up(struct key_store *store, struct key *key, const struct runner *runner);

/* Makes room for the next row, unless that is done. */
void key_roll(struct key_store *store, struct key *key);

/* Points a run's carried inputs at the key. `arranged` has arranged_bytes, for copies of those
 * histories that need them. */
void key_point_inputs(const struct key_store *store, const struct key *key, char *arranged,
                      struct run_tensor *inputs);

/* Copies the last row of each window over all the others. */
void key_fill_windows(const struct key_store *store, struct key *key);

/* Whether rows of each window hold neither NaN nor infinity: its last, or all of them. */
bool key_last_rows_are_finite(const struct key_store *store, const struct key *key);
bool key_windows_are_finite(const struct key_store *store, const struct key *key);

void key_read_record(const struct key_store *store, const struct key *key, char *record);

/* Copies a record's states aside and checks the copy, since the record can change meanwhile. */
int key_stage_record(struct key_store *store, uint32_t key, const char *record,
                     struct error *error);

/* A refusal leaves the key as it was. */
int key_write_record(struct key_store *store, struct key *key, const char *record,
                     struct error *error);

/* Fails with -EDOM if `values` of a state hold NaN or infinity. */
int key_part_check_finite(const struct key_part *part, const void *values, struct error *error);

/* The spare buffer becomes the key's states. */
void key_adopt_spare(struct key_store *store, struct key *key);
