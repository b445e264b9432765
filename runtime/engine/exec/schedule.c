#include "engine/exec/schedule.h"

#include "base/checked.h"
#include "engine/graph/edit.h"
#include "engine/ops/cost.h"

#include <sys/param.h>

static void fill_block(struct schedule *schedule, struct block *block, bool is_ahead)
{
    block->first = schedule->step_count;
    for (const struct node *node = block->graph->first; node; node = node->next) {
        struct scheduled_node *step = &schedule->nodes[node->id];
        if (step->kind == STEP_NONE || step->node->is_ahead != is_ahead)
            continue;
        schedule->steps[schedule->step_count++] = step;
        schedule->is_dynamic |= step->kind != STEP_STATIC;
        schedule->has_loop |= node_is(node, "Loop");
        step->effort = is_ahead ? node_effort(node) : 0;
        step->first_block = schedule->block_count;
        FOR_EACH_SUBGRAPH (subgraph, node)
            schedule->blocks[schedule->block_count++].graph = subgraph->graph;
    }
    block->count = schedule->step_count - block->first;
}

static void count_passes(struct schedule *schedule)
{
    schedule->ahead_passes = 1;
    for (const struct node *node = schedule->model->graph->last; node; node = node->previous) {
        struct scheduled_node *step = &schedule->nodes[node->id];
        step->keeps_rows = node_is(node, "KeepRows");
        step->passes =
            step->keeps_rows ? (uint32_t)node_int(node, "passes", 1) : MAX(step->passes, 1);
        schedule->ahead_passes = MAX(schedule->ahead_passes, step->passes);
        for (size_t i = 0; i < node->input_count; i++) {
            const struct node *producer = value_producer(node->inputs[i]);
            if (producer && schedule->nodes[producer->id].passes < step->passes)
                schedule->nodes[producer->id].passes = step->passes;
        }
    }
}

static int lay_out_ahead_buffer(struct schedule *schedule, struct error *error)
{
    for (uint32_t i = 0; i < schedule->storage_count; i++) {
        struct storage *storage = &schedule->storages[i];
        if (storage->kind != STORAGE_AHEAD)
            continue;
        storage->index = schedule->ahead_bytes;
        if (!checked_add(storage->index, storage->bytes, &schedule->ahead_bytes) ||
            !checked_align(schedule->ahead_bytes, TENSOR_ALIGNMENT, &schedule->ahead_bytes))
            return fail_memory(error);
    }
    return 0;
}

int schedule_create(struct model *model, const struct constant_table *constants, bool share,
                    struct schedule *schedule, struct error *error)
{
    int status = schedule_assign_storage(model, constants, share, schedule, error);
    if (status < 0)
        return status;
    schedule->blocks[BLOCK_TICK].graph = schedule->blocks[BLOCK_AHEAD].graph = model->graph;
    schedule->block_count = BLOCK_FIRST_NESTED;
    for (uint32_t i = 0; i < schedule->block_count; i++)
        fill_block(schedule, &schedule->blocks[i], i == BLOCK_AHEAD);
    count_passes(schedule);
    schedule_find_lifetimes(schedule);
    if (share)
        schedule_reuse_inputs(schedule);
    return lay_out_ahead_buffer(schedule, error);
}
