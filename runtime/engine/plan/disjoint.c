/* Disjoint storage groups: the tensors of a group are never live together, and share an offset. */
#include "engine/plan/layout.h"

#include <stdlib.h>

#define NO_GROUP SIZE_MAX

struct group {
    size_t bytes;
    size_t offset;
    size_t freed_before; /* the next one down the stack of free groups */
};

static size_t assign_groups(const struct layout *layout, struct group *groups, size_t *group_of)
{
    size_t group_count = 0;
    size_t freed_last = NO_GROUP;
    for (size_t i = 0; i < 2 * layout->count; i++) {
        size_t tensor = layout->events[i].tensor;
        if (layout->events[i].ends) {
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
        if (layout->tensors[tensor].bytes > group->bytes)
            group->bytes = layout->tensors[tensor].bytes;
    }
    return group_count;
}

bool layout_disjoint(const struct layout *layout)
{
    struct group *groups = calloc(layout->count, sizeof *groups);
    size_t *group_of = calloc(layout->count, sizeof *group_of);
    bool allocated = groups && group_of;
    if (allocated) {
        size_t group_count = assign_groups(layout, groups, group_of);
        for (size_t i = 1; i < group_count; i++)
            groups[i].offset = groups[i - 1].offset + groups[i - 1].bytes;
        for (size_t i = 0; i < layout->count; i++)
            layout->tensors[i].offset = groups[group_of[i]].offset;
    }
    free(groups);
    free(group_of);
    return allocated;
}
