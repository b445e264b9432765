#include "engine/plan/planner.h"

#include "base/checked.h"
#include "engine/plan/layout.h"

#include <stdlib.h>

const char *const planner_names[PLANNER_COUNT + 1] = {
    [PLANNER_GREEDY] = "greedy",
    [PLANNER_BUMP] = "bump",
    [PLANNER_DISJOINT] = "disjoint",
};

int compare_by_size(const void *index_a, const void *index_b, void *tensors)
{
    const struct planned_tensor *all = tensors;
    size_t a = *(const size_t *)index_a;
    size_t b = *(const size_t *)index_b;
    if (all[a].bytes != all[b].bytes)
        return all[a].bytes > all[b].bytes ? -1 : 1;
    return (a > b) - (a < b);
}

static int compare_events(const void *event_a, const void *event_b, void *tensors)
{
    const struct lifetime_event *a = event_a;
    const struct lifetime_event *b = event_b;
    if (a->step != b->step)
        return a->step < b->step ? -1 : 1;
    if (a->ends != b->ends)
        return a->ends ? 1 : -1;
    if (a->ends)
        return (a->tensor > b->tensor) - (a->tensor < b->tensor);
    return compare_by_size(&a->tensor, &b->tensor, tensors);
}

static int layout_fill(struct layout *layout, const struct planned_tensor *tensors,
                       size_t alignment, struct error *error)
{
    if (!layout->tensors || !layout->events)
        return fail_memory(error);
    size_t total = 0;
    for (size_t i = 0; i < layout->count; i++) {
        struct planned_tensor *rounded = &layout->tensors[i];
        *rounded = tensors[i];
        if (!checked_align(tensors[i].bytes, alignment, &rounded->bytes) ||
            !checked_add(total, rounded->bytes, &total) || total > PTRDIFF_MAX)
            return fail(error, -ENOMEM, "the intermediate tensors are too large to address");
        layout->events[2 * i] = (struct lifetime_event){rounded->first, false, i};
        layout->events[2 * i + 1] = (struct lifetime_event){rounded->last, true, i};
    }
    qsort_r(layout->events, 2 * layout->count, sizeof *layout->events, compare_events,
            layout->tensors);
    return 0;
}

/* Needs layout_free() even if it fails. */
static int layout_init(struct layout *layout, const struct planned_tensor *tensors, size_t count,
                       size_t alignment, struct error *error)
{
    layout->count = count;
    layout->tensors = calloc(count, sizeof *layout->tensors);
    layout->events = calloc(count, 2 * sizeof *layout->events);
    return layout_fill(layout, tensors, alignment, error);
}

static void layout_free(struct layout *layout)
{
    free(layout->tensors);
    free(layout->events);
}

static bool layout_bump(const struct layout *layout)
{
    size_t end = 0;
    for (size_t i = 0; i < layout->count; i++) {
        layout->tensors[i].offset = end;
        end += layout->tensors[i].bytes;
    }
    return true;
}

int plan_arena(enum planner planner, struct planned_tensor *tensors, size_t count, size_t alignment,
               size_t *arena_bytes, struct error *error)
{
    static bool (*const planners[PLANNER_COUNT])(const struct layout *) = {
        [PLANNER_GREEDY] = layout_greedy,
        [PLANNER_BUMP] = layout_bump,
        [PLANNER_DISJOINT] = layout_disjoint,
    };
    *arena_bytes = 0;
    if (count == 0)
        return 0;
    struct layout layout;
    int result = layout_init(&layout, tensors, count, alignment, error);
    if (result == 0 && !planners[planner](&layout))
        result = fail_memory(error);
    for (size_t i = 0; result == 0 && i < count; i++) {
        tensors[i].offset = layout.tensors[i].offset;
        size_t end = tensors[i].offset + layout.tensors[i].bytes;
        if (end > *arena_bytes)
            *arena_bytes = end;
    }
    layout_free(&layout);
    return result;
}

int plan_peak_live_bytes(const struct planned_tensor *tensors, size_t count, size_t alignment,
                         size_t *peak_bytes, struct error *error)
{
    *peak_bytes = 0;
    if (count == 0)
        return 0;
    struct layout layout;
    int result = layout_init(&layout, tensors, count, alignment, error);
    size_t live = 0;
    for (size_t i = 0; result == 0 && i < 2 * count; i++) {
        size_t bytes = layout.tensors[layout.events[i].tensor].bytes;
        live = layout.events[i].ends ? live - bytes : live + bytes;
        if (live > *peak_bytes)
            *peak_bytes = live;
    }
    layout_free(&layout);
    return result;
}
