/* A schedule's current plan, and the largest sizes that runs have needed. */
#pragma once

#include "engine/exec/schedule.h"
#include "engine/plan/planner.h"

#include <stdatomic.h>

struct arena_range {
    size_t offset;
    size_t bytes;
};

/* Workers touch only the atomics; the rest belongs to whoever plans. */
struct layout {
    const struct schedule *schedule;
    enum planner planner;
    size_t max_bytes;           /* of an arena, and of what one run holds beyond it */
    struct arena_range *ranges; /* by storage */
    struct arena_range ahead;   /* around those of the work ahead, alike in every plan */
    _Atomic size_t *maxima;     /* likewise: fixed sizes, and what runs have needed */
    size_t *reserved;           /* likewise: what was asked for beforehand */
    _Atomic size_t arena_bytes;
    _Atomic uint64_t overflows;
    atomic_bool is_stale; /* a size has changed since the last plan */
};

int layout_create(struct layout *layout, const struct schedule *schedule, enum planner planner,
                  size_t max_bytes, struct error *error);
void layout_destroy(struct layout *layout);

/* Any thread. */
void layout_raise(struct layout *layout, uint32_t storage, size_t bytes);

/* Makes room for at least these sizes, one for each storage, until layout_release(). */
void layout_reserve(struct layout *layout, const size_t *sizes);

/* Ends all reservations. With `unlearns` it also forgets what runs have needed. */
void layout_release(struct layout *layout, bool unlearns);

/* Plans again if a size has outgrown its range, or the arena can be much smaller. A failure leaves
 * the plan as it was. */
int layout_replan(struct layout *layout, bool *changed, struct error *error);

/* What a plan was made from. The work ahead is interleaved with runs, so all that it needs counts
 * as one tensor, which is always live and has NO_INDEX as its storage. */
struct layout_entries {
    struct planned_tensor *tensors;
    uint32_t *storages;
    size_t count;
    size_t arena_bytes;
};

/* The caller frees both arrays. */
int layout_describe(const struct layout *layout, struct layout_entries *entries,
                    struct error *error);
