/* Disjoint storage groups: the tensors of a group are never live together, and share an offset. */
#include "engine/plan/timeline.h"

#include <stdlib.h>

#define NO_GROUP SIZE_MAX

struct group {
    size_t bytes;
    size_t offset;
    size_t freed_before; /* the next one down the stack of free groups */
};

static size_t assign_groups(const struct timeline *timeline, struct group *groups, size_t *group_of)
{
    size_t group_count = 0;
    size_t freed_last = NO_GROUP;
    for (size_t i = 0; i < 2 * timeline->count; i++) {
        size_t tensor = timeline->events[i].tensor;
        if (timeline->events[i].ends) {
            groups[group_of[tensor]].freed_before = freed_last;
            freed_last = group_of[tensor];
            continue;
        }
        if (freed_last == NO_GROUP) {
            group_of[tensor] = group_count++;
        } else {
            group_of[tensor] = freed_last;
            freed_last = groups[freed_last].freed_before;
        }
        struct group *group = &groups[group_of[tensor]];
        if (timeline->tensors[tensor].bytes > group->bytes)
            group->bytes = timeline->tensors[tensor].bytes;
    }
    return group_count;
}

bool place_in_groups(const struct timeline *timeline)
{
    struct group *groups = calloc(timeline->count, sizeof *groups);
    size_t *group_of = calloc(timeline->count, sizeof *group_of);
    bool allocated = groups && group_of;
    if (allocated) {
        size_t group_count = assign_groups(timeline, groups, group_of);
        for (size_t i = 1; i < group_count; i++)
            groups[i].offset = groups[i - 1].offset + groups[i - 1].bytes;
        for (size_t i = 0; i < timeline->count; i++)
            timeline->tensors[i].offset = groups[group_of[i]].offset;
    }
    free(groups);
    free(group_of);
    return allocated;
}
