#include "engine/plan/ranges.h"

#include <stdlib.h>
#include <string.h>

/* The first range that ends at or above `position`. It gallops, as the answer is usually near. */
static uint32_t first_reaching(const struct range_set *set, size_t position)
{
    size_t low = 0;
    size_t high = 0;
    while (high < set->count && set->ranges[high].end < position) {
        low = high + 1;
        high = 2 * high + 1;
    }
    if (high > set->count)
        high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->ranges[middle].end < position)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint32_t)low;
}

static bool make_room(struct range_set *set)
{
    if (set->count < set->capacity)
        return true;
    if (set->capacity > UINT32_MAX / 2)
        return false;
    uint32_t capacity = set->capacity ? 2 * set->capacity : 1;
    struct range *ranges = reallocarray(set->ranges, capacity, sizeof *ranges);
    if (!ranges)
        return false;
    set->ranges = ranges;
    set->capacity = capacity;
    return true;
}

bool range_set_add(struct range_set *set, struct range added)
{
    uint32_t first = first_reaching(set, added.begin);
    uint32_t after = first;
    for (; after < set->count && set->ranges[after].begin <= added.end; after++) {
        if (set->ranges[after].begin < added.begin)
            added.begin = set->ranges[after].begin;
        if (set->ranges[after].end > added.end)
            added.end = set->ranges[after].end;
    }
    if (after == first && !make_room(set))
        return false;
    if (after != first + 1)
        memmove(&set->ranges[first + 1], &set->ranges[after], (set->count - after) * sizeof added);
    set->ranges[first] = added;
    set->count = set->count + 1 - (after - first);
    return true;
}

void range_set_free(struct range_set *set)
{
    free(set->ranges);
}

/* The sets form a heap, with the one that starts lowest on top. */
static void sift_down(struct range_set *heap, size_t count, size_t at)
{
    struct range_set moved = heap[at];
    for (size_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        if (child + 1 < count && heap[child + 1].ranges->begin < heap[child].ranges->begin)
            child++;
        if (moved.ranges->begin <= heap[child].ranges->begin)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

static size_t highest_end(const struct range_set *sets, size_t count)
{
    size_t highest = 0;
    for (size_t i = 0; i < count; i++)
        if (sets[i].ranges[sets[i].count - 1].end > highest)
            highest = sets[i].ranges[sets[i].count - 1].end;
    return highest;
}

size_t find_best_gap(struct range_set *sets, size_t count, size_t bytes, size_t *effort)
{
    size_t best = highest_end(sets, count);
    size_t best_bytes = SIZE_MAX;
    size_t taken_to = 0;
    for (size_t i = count / 2; i-- > 0;)
        sift_down(sets, count, i);
    for (; count > 0 && best_bytes != bytes && *effort > 0; --*effort) {
        struct range lowest = *sets->ranges;
        size_t gap = lowest.begin > taken_to ? lowest.begin - taken_to : 0;
        if (gap >= bytes && gap < best_bytes) {
            best = taken_to;
            best_bytes = gap;
        }
        if (lowest.end > taken_to)
            taken_to = lowest.end;
        uint32_t passed = first_reaching(sets, taken_to + 1);
        sets->ranges += passed;
        sets->count -= passed;
        if (sets->count == 0)
            *sets = sets[--count];
        sift_down(sets, count, 0);
    }
    return best;
}
