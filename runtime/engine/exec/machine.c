#include "engine/exec/machine.h"

#include "base/limits.h"
#include "base/memory.h"
#include "base/pages.h"
#include "engine/graph/rewrite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FRAME_CACHE_BYTES ((size_t)2 << 20)

/* Dead spills are looked for only once the total has doubled and grown by this, to stay linear. */
#define SWEEP_BYTES ((size_t)1 << 20)

/* Spills stay for later runs, which then need no memory and prepare no step, while their total is
 * within this part of the arena-limit. */
#define KEPT_SPILLS_DIVISOR 64

static size_t aligned(size_t bytes)
{
    return (bytes + TENSOR_ALIGNMENT - 1) & ~(size_t)(TENSOR_ALIGNMENT - 1);
}

static size_t count_frames(const struct schedule *schedule, size_t bytes_each)
{
    const struct graph *graph = schedule->model->graph;
    size_t count = 1;
    for (size_t i = 0; i < graph->input_count; i++)
        if (!value_is_static(graph->inputs[i]) && bytes_each < FRAME_CACHE_BYTES)
            count = FRAME_CACHE_BYTES / bytes_each;
    return count < MAX_FRAMES ? count : MAX_FRAMES;
}

int machine_create(struct layout *layout, const struct machine_options *options, int node,
                   struct machine **result, struct error *error)
{
    const struct schedule *schedule = layout->schedule;
    size_t bytes_each = aligned(frame_bytes(schedule));
    size_t frame_count = count_frames(schedule, bytes_each);
    size_t spill_count = schedule->is_dynamic ? schedule->storage_count : 0;
    size_t rooms_at = aligned(sizeof(struct machine));
    size_t spills_at = rooms_at + schedule->storage_count * sizeof(struct room);
    size_t frames_at = aligned(spills_at + spill_count * sizeof(struct spill));
    size_t arena_at = frames_at + frame_count * bytes_each;
    size_t total = arena_at + atomic_load_explicit(&layout->arena_bytes, memory_order_relaxed);
    void *pages;
    int status = pages_allocate(total, node, &pages, error);
    if (status < 0)
        return status;

    char *memory = pages;
    struct machine *machine = pages;
    *machine = (struct machine){
        .frame = machine->frames,
        .frame_count = frame_count,
        .schedule = schedule,
        .layout = layout,
        .options = *options,
        .rooms = (struct room *)(memory + rooms_at),
        .spills = (struct spill *)(memory + spills_at),
        .first_spill = NO_INDEX,
        /* The work of a static schedule was checked when it was loaded. */
        .budget = {.run_limit_ns = options->run_limit_ns,
                   .work_limit = schedule->is_dynamic ? options->work_limit : INFINITY,
                   .refusal = -EDOM},
        .ahead_arena = memory + arena_at + layout->ahead.offset,
        .mapped_bytes = total,
    };
    budget_restart(&machine->budget);
    for (uint32_t i = 0; i < schedule->storage_count; i++)
        machine->rooms[i] =
            (struct room){memory + arena_at + layout->ranges[i].offset, layout->ranges[i].bytes};
    for (size_t i = 0; i < frame_count && status == 0; i++)
        status = frame_build(&machine->frames[i], machine, memory + frames_at + i * bytes_each);
    if (status == 0) {
        *result = machine;
        return 0;
    }
    error_set(error, "%s", machine->error.message);
    machine_destroy(machine);
    return status;
}

void machine_destroy(struct machine *machine)
{
    if (!machine)
        return;
    for (uint32_t i = machine->first_spill; i != NO_INDEX; i = machine->spills[i].next)
        memory_free(machine->spills[i].room.data, machine->spills[i].room.capacity);
    pages_free(machine, machine->mapped_bytes);
}

void frame_place(const struct frame *frame, uint32_t storage, void *memory)
{
    const struct schedule *schedule = frame->machine->schedule;
    for (uint32_t i = schedule->storages[storage].first_member; i != NO_INDEX;
         i = schedule->tensors[i].next_member)
        frame->tensors[i].data = (void *)((uintptr_t)memory + schedule->tensors[i].offset);
}

/* A subgraph's tensors come back to life, so only the model's own are over before the run is. */
static bool is_over(const struct storage *storage, uint32_t time)
{
    return storage->kind == STORAGE_ARENA && storage->last < time &&
           !(storage->owner ? storage->owner->graph : storage->node->graph)->parent;
}

static void note_overflow(struct machine *machine, uint32_t storage)
{
    layout_raise(machine->layout, storage, machine->spills[storage].needed);
    machine->has_overflowed = true;
}

/* Frees what is over at `time`; all, if that is NO_INDEX. */
static void release_spills(struct machine *machine, uint32_t time)
{
    for (uint32_t *link = &machine->first_spill; *link != NO_INDEX;) {
        const struct storage *storage = &machine->schedule->storages[*link];
        struct spill *spill = &machine->spills[*link];
        if (time != NO_INDEX && !is_over(storage, time)) {
            link = &spill->next;
            continue;
        }
        if (storage->kind == STORAGE_ARENA)
            note_overflow(machine, *link);
        machine->spilled_bytes -= spill->room.capacity;
        memory_free(spill->room.data, spill->room.capacity);
        *link = spill->next;
        *spill = (struct spill){0};
    }
    machine->swept_bytes = machine->spilled_bytes;
}

/* A machine with a layout of its own is there to measure each run by itself. */
static bool can_keep(const struct machine *machine, size_t bytes)
{
    return !machine->owns_layout && !machine->callers_spill_limit &&
           bytes <= machine->layout->max_bytes / KEPT_SPILLS_DIVISOR;
}

static bool needs_sweep(const struct machine *machine, size_t bytes)
{
    if (can_keep(machine, machine->spilled_bytes + bytes) && memory_check(bytes, NULL) == 0)
        return false;
    return bytes > machine->spilled_bytes / 2 + SWEEP_BYTES ||
           machine->spilled_bytes > 2 * machine->swept_bytes + SWEEP_BYTES;
}

/* What is being appended to gets twice the room, so that appending stays linear. */
static int grow_spill(const struct step *step, uint32_t storage, size_t bytes, size_t keep)
{
    struct machine *machine = step->frame->machine;
    machine->has_spilled = true;
    if (needs_sweep(machine, bytes))
        release_spills(machine, step->scheduled->start);
    struct spill *spill = &machine->spills[storage];
    size_t others = machine->spilled_bytes - spill->room.capacity;
    size_t limit = machine->callers_spill_limit;
    if (limit && !range_fits(others, bytes, limit))
        return fail(&machine->error, -ENOSPC,
                    "the run needs %s, and --max-user-memory leaves it %s",
                    size_text(others + bytes).text, size_text(limit).text);
    size_t allowed = machine->layout->max_bytes - others;
    if (bytes > allowed)
        return fail(&machine->error, -EDOM,
                    "the run needs %s beyond its plan, more than the arena-limit of %s" RAISE_IT,
                    size_text(others + bytes).text, size_text(machine->layout->max_bytes).text);
    struct room room = {.capacity = keep && bytes <= allowed / 2 ? bytes * 2 : bytes};
    int status = memory_allocate(room.capacity, &room.data, &machine->error);
    if (status < 0)
        return status;
    if (!spill->room.data) {
        spill->next = machine->first_spill;
        machine->first_spill = storage;
    } else if (keep) {
        memcpy(room.data, spill->room.data, keep);
    }
    memory_free(spill->room.data, spill->room.capacity);
    machine->spilled_bytes += room.capacity - spill->room.capacity;
    spill->room = room;
    return 0;
}

int frame_reserve(const struct step *step, uint32_t storage, size_t bytes, size_t keep,
                  void **memory)
{
    struct machine *machine = step->frame->machine;
    const struct room *room = &machine->rooms[storage];
    *memory = room->data;
    if (bytes <= room->capacity)
        return 0;
    struct spill *spill = &machine->spills[storage];
    bool kept_in_room = keep <= room->capacity;
    if (bytes > spill->room.capacity) {
        int status = grow_spill(step, storage, bytes, kept_in_room ? 0 : keep);
        if (status < 0)
            return status;
    }
    if (keep && kept_in_room)
        memcpy(spill->room.data, room->data, keep);
    if (bytes > spill->needed) {
        spill->needed = bytes;
        machine->has_spilled = true;
    }
    *memory = spill->room.data;
    return 0;
}

static bool can_keep_spills(const struct machine *machine)
{
    for (uint32_t i = machine->first_spill; i != NO_INDEX; i = machine->spills[i].next)
        if (machine->schedule->storages[i].kind != STORAGE_ARENA)
            return false;
    return can_keep(machine, machine->spilled_bytes);
}

void machine_finish_run(struct machine *machine, int status)
{
    machine->iterations = 0;
    budget_restart(&machine->budget);
    if (status == 0 && !machine->has_spilled)
        return;
    bool had_spills = machine->has_spilled;
    if (had_spills && (status < 0 || !can_keep_spills(machine)))
        release_spills(machine, NO_INDEX);
    for (uint32_t i = machine->first_spill; had_spills && i != NO_INDEX;
         i = machine->spills[i].next)
        note_overflow(machine, i);
    if (machine->has_overflowed)
        atomic_fetch_add_explicit(&machine->layout->overflows, 1, memory_order_relaxed);
    machine->has_spilled = machine->has_overflowed = false;
    /* The frame is half prepared, or any frame can point into memory that is gone. */
    for (size_t i = 0; i < machine->frame_count; i++)
        machine->frames[i].epoch += had_spills || &machine->frames[i] == machine->frame;
}
