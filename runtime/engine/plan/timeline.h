/* What the planners share. Their sizes are rounded already, and add up without overflow. */
#pragma once

#include "engine/plan/planner.h"

#include <stdbool.h>

struct lifetime_event {
    uint32_t step;
    bool ends;
    size_t tensor;
};

struct timeline {
    struct planned_tensor *tensors;
    size_t count; /* not 0 */

    /* 2 * count, by step. At a step the starts come first, largest first, and then the ends. */
    struct lifetime_event *events;
};

/* Each sets the offsets, and returns false if memory runs out. */
bool place_greedily(const struct timeline *timeline);
bool place_with_retries(const struct timeline *timeline);
bool place_in_groups(const struct timeline *timeline);

size_t timeline_peak(const struct timeline *timeline);

/* Of the highest tensor, as they are placed now. */
size_t timeline_end(const struct timeline *timeline);

/* For qsort_r(): the larger tensor first, and else the one that was given first. */
int compare_by_size(const void *index_a, const void *index_b, void *tensors);
