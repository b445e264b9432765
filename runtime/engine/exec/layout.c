#include "engine/exec/layout.h"

#include "base/checked.h"
#include "base/limits.h"

#include <stdlib.h>
#include <string.h>

static size_t wanted_bytes(const struct layout *layout, uint32_t storage)
{
    size_t needed = atomic_load_explicit(&layout->maxima[storage], memory_order_relaxed);
    return needed > layout->reserved[storage] ? needed : layout->reserved[storage];
}

static void layout_entries_free(struct layout_entries *entries)
{
    free(entries->tensors);
    free(entries->storages);
    *entries = (struct layout_entries){0};
}

/* One of the two parts of the arena. `reserved` bytes are live throughout. */
static int plan_part(const struct layout *layout, bool is_ahead, size_t reserved,
                     struct layout_entries *entries, struct error *error)
{
    const struct schedule *schedule = layout->schedule;
    entries->tensors = calloc(schedule->storage_count + 1, sizeof *entries->tensors);
    entries->storages = calloc(schedule->storage_count + 1, sizeof *entries->storages);
    if (!entries->tensors || !entries->storages)
        return fail_memory(error);
    if (reserved) {
        entries->tensors[0] = (struct planned_tensor){0, schedule->time_count - 1, reserved, 0};
        entries->storages[entries->count++] = NO_INDEX;
    }
    for (uint32_t i = 0; i < schedule->storage_count; i++) {
        const struct storage *storage = &schedule->storages[i];
        size_t bytes = wanted_bytes(layout, i);
        if (storage->kind != STORAGE_ARENA || storage->is_ahead != is_ahead || bytes == 0)
            continue;
        entries->tensors[entries->count] =
            (struct planned_tensor){storage->first, storage->last, bytes, 0};
        entries->storages[entries->count++] = i;
    }
    int status = plan_arena(layout->planner, entries->tensors, entries->count, TENSOR_ALIGNMENT,
                            &entries->arena_bytes, error);
    if (status == 0 && entries->arena_bytes > layout->max_bytes)
        return fail(error, -ENOSPC,
                    "a run needs %s of working memory, more than the arena-limit of %s" RAISE_IT,
                    size_text(entries->arena_bytes).text, size_text(layout->max_bytes).text);
    return status;
}

static int plan_both(const struct layout *layout, struct layout_entries *ahead,
                     struct layout_entries *whole, struct error *error)
{
    *ahead = *whole = (struct layout_entries){0};
    int status = plan_part(layout, true, 0, ahead, error);
    return status < 0 ? status : plan_part(layout, false, ahead->arena_bytes, whole, error);
}

static void record(struct layout *layout, const struct layout_entries *entries, size_t base)
{
    for (size_t i = 0; i < entries->count; i++) {
        const struct planned_tensor *tensor = &entries->tensors[i];
        if (entries->storages[i] != NO_INDEX)
            layout->ranges[entries->storages[i]] =
                (struct arena_range){base + tensor->offset, tensor->bytes};
    }
}

static bool outgrows_ranges(const struct layout *layout, const struct layout_entries *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        if (entries->storages[i] != NO_INDEX &&
            entries->tensors[i].bytes > layout->ranges[entries->storages[i]].bytes)
            return true;
    return false;
}

static bool is_better(const struct layout *layout, const struct layout_entries *ahead,
                      const struct layout_entries *whole)
{
    size_t current = atomic_load_explicit(&layout->arena_bytes, memory_order_relaxed);
    return outgrows_ranges(layout, ahead) || outgrows_ranges(layout, whole) ||
           whole->arena_bytes + ARENA_SLACK <= current;
}

int layout_replan(struct layout *layout, bool *changed, struct error *error)
{
    /* Acquires the maxima that layout_raise() released. */
    *changed = atomic_exchange_explicit(&layout->is_stale, false, memory_order_acquire);
    if (!*changed)
        return 0;
    struct layout_entries ahead, whole;
    int status = plan_both(layout, &ahead, &whole, error);
    *changed = status == 0 && is_better(layout, &ahead, &whole);
    if (*changed) {
        memset(layout->ranges, 0, layout->schedule->storage_count * sizeof *layout->ranges);
        record(layout, &whole, 0);
        layout->ahead =
            (struct arena_range){ahead.count ? whole.tensors[0].offset : 0, ahead.arena_bytes};
        record(layout, &ahead, layout->ahead.offset);
        atomic_store_explicit(&layout->arena_bytes, whole.arena_bytes, memory_order_relaxed);
    }
    if (status == -ENOMEM)
        atomic_store_explicit(&layout->is_stale, true, memory_order_relaxed);
    layout_entries_free(&ahead);
    layout_entries_free(&whole);
    return status;
}

int layout_describe(const struct layout *layout, struct layout_entries *entries,
                    struct error *error)
{
    struct layout_entries ahead;
    int status = plan_both(layout, &ahead, entries, error);
    layout_entries_free(&ahead);
    if (status < 0)
        layout_entries_free(entries);
    return status;
}

void layout_raise(struct layout *layout, uint32_t storage, size_t bytes)
{
    _Atomic size_t *maximum = &layout->maxima[storage];
    size_t seen = atomic_load_explicit(maximum, memory_order_relaxed);
    while (seen < bytes)
        if (atomic_compare_exchange_weak_explicit(maximum, &seen, bytes, memory_order_relaxed,
                                                  memory_order_relaxed)) {
            atomic_store_explicit(&layout->is_stale, true, memory_order_release);
            return;
        }
}

void layout_reserve(struct layout *layout, const size_t *sizes)
{
    for (uint32_t i = 0; i < layout->schedule->storage_count; i++) {
        if (sizes[i] > wanted_bytes(layout, i))
            atomic_store_explicit(&layout->is_stale, true, memory_order_relaxed);
        if (sizes[i] > layout->reserved[i])
            layout->reserved[i] = sizes[i];
    }
}

void layout_release(struct layout *layout, bool unlearns)
{
    const struct schedule *schedule = layout->schedule;
    for (uint32_t i = 0; i < schedule->storage_count; i++) {
        layout->reserved[i] = 0;
        if (unlearns)
            atomic_store_explicit(&layout->maxima[i], schedule->storages[i].bytes,
                                  memory_order_relaxed);
    }
    atomic_store_explicit(&layout->is_stale, true, memory_order_relaxed);
}

int layout_create(struct layout *layout, const struct schedule *schedule, enum planner planner,
                  size_t max_bytes, struct error *error)
{
    *layout = (struct layout){
        .schedule = schedule,
        .planner = planner,
        .max_bytes = max_bytes,
        .ranges = calloc(schedule->storage_count + 1, sizeof *layout->ranges),
        .maxima = calloc(schedule->storage_count + 1, sizeof *layout->maxima),
        .reserved = calloc(schedule->storage_count + 1, sizeof *layout->reserved),
    };
    if (!layout->ranges || !layout->maxima || !layout->reserved)
        return fail_memory(error);
    for (uint32_t i = 0; i < schedule->storage_count; i++)
        layout_raise(layout, i, schedule->storages[i].bytes);
    bool changed;
    return layout_replan(layout, &changed, error);
}

void layout_destroy(struct layout *layout)
{
    free(layout->ranges);
    free(layout->maxima);
    free(layout->reserved);
}
