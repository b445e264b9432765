/* Lays tensors out in one arena, so that two that are live at the same step share no byte. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum planner {
    /* Greedy, and then a bounded number of retries in which the tensors that ended above the peak
     * of live bytes go earlier. Never larger than greedy. The default. */
    PLANNER_REFINED,
    /* Largest first, each in the smallest gap that fits among the placed tensors that are live
     * with it (the lowest on a tie), else above the highest of them. Its effort is bounded: among
     * thousands of scattered live tensors it can pass over the higher gaps. */
    PLANNER_GREEDY,
    /* End to end, with no reuse. */
    PLANNER_BUMP,
    /* Sweeps the steps, and gives each tensor the group that was freed last, or a new one. */
    PLANNER_DISJOINT,
    PLANNER_COUNT
};

/* By enum planner, as the "planner" option spells them; ends with NULL. */
extern const char *const planner_names[PLANNER_COUNT + 1];

struct planned_tensor {
    uint32_t first; /* the step that writes it */
    uint32_t last;  /* the last step that reads it or an alias of it; inclusive, and >= first */
    size_t bytes;   /* can be 0 */
    size_t offset;  /* the result */
};

/* Sets every offset, and the arena's size. Sizes count as rounded up to `alignment`, a power of
 * two. Tensors of equal size are taken in the order given. Fails with -ENOMEM, also if the sizes
 * together exceed PTRDIFF_MAX. */
int plan_arena(enum planner planner, struct planned_tensor *tensors, size_t count, size_t alignment,
               size_t *arena_bytes, struct error *error);

/* The most bytes that are live at one step, rounded and failing likewise: no arena is smaller. */
int plan_peak_live_bytes(const struct planned_tensor *tensors, size_t count, size_t alignment,
                         size_t *peak_bytes, struct error *error);
