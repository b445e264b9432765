/* A graph in its final form, as steps in order and the memory that they use. It says nothing of the
 * device, and lies in the model's region. */
#pragma once

#include "engine/graph/passes/constants.h"

#define NO_INDEX UINT32_MAX

/* The most that a remembered output holds: the pads of a tensor of the highest rank. */
#define REMEMBERED_BYTES (2 * sizeof(int64_t) * RINGSIDE_MAX_RANK)

enum storage_kind {
    STORAGE_ARENA,
    STORAGE_INPUT,
    STORAGE_OUTPUT,
    STORAGE_AHEAD,    /* written ahead and read at the tick */
    STORAGE_CONSTANT, /* of the generation */
    STORAGE_FIXED,    /* of the program */
    STORAGE_REUSED,   /* nothing: its tensors were moved to an input that they overwrite */
};

/* Memory that a tensor shares with its views and with what overwrites it in place. */
struct storage {
    enum storage_kind kind;
    bool is_dynamic;
    bool is_ahead;
    size_t index; /* of the input, output or constant; in the ahead buffer, the offset */
    size_t bytes; /* 0 if dynamic */
    const struct value *owner; /* the first of its tensors; NULL for scratch */
    const struct node *node;   /* that writes it first */
    uint32_t first;            /* times, both inclusive */
    uint32_t last;
    uint32_t first_member;
};

struct scheduled_tensor {
    const struct value *value;
    uint32_t storage;
    uint32_t next_member;
    size_t offset;
};

enum step_kind {
    STEP_NONE,       /* folded, or a static view */
    STEP_STATIC,     /* prepared once */
    STEP_SHAPED,     /* prepared when shapes change */
    STEP_VALUED,     /* also when the values that decide its shapes do */
    STEP_REMEMBERED, /* as STEP_SHAPED, but small results are computed only then, and kept */
    STEP_CONTROL,
};

struct scheduled_node {
    const struct node *node;
    enum step_kind kind;
    bool shares_input; /* a view with dynamic shapes: there is only the shape to compute */
    uint32_t in_place;
    uint32_t deciding; /* a bit for each input whose values a STEP_VALUED has to watch */
    uint32_t scratch;  /* a storage, or NO_INDEX */
    uint32_t start;    /* times; they differ for a node with subgraphs, which lie between */
    uint32_t end;
    uint32_t first_block;

    /* Of a step that runs ahead. */
    double effort;
    uint32_t passes; /* it runs in the last so many */
    bool keeps_rows; /* so it must not run twice in one */
};

/* The steps of one graph. */
struct block {
    const struct graph *graph;
    uint32_t first;
    uint32_t count;
};

enum { BLOCK_TICK, BLOCK_AHEAD, BLOCK_FIRST_NESTED };

struct schedule {
    const struct model *model;
    struct scheduled_node *nodes; /* by node id */
    uint32_t *tensor_indices;     /* by value id */
    const struct scheduled_node **steps;
    struct scheduled_tensor *tensors;
    struct storage *storages;
    struct block *blocks;
    uint32_t step_count;
    uint32_t tensor_count;
    uint32_t storage_count;
    uint32_t block_count;
    uint32_t time_count;
    uint32_t ahead_passes; /* that rebuild all of the rows that are kept; at least 1 */
    size_t ahead_bytes;
    bool is_dynamic; /* some step is not static */
    bool has_loop;
};

/* It adds the copies that the graph needs. Without `share`, no two tensors share a storage. */
int schedule_create(struct model *model, const struct constant_table *constants, bool share,
                    struct schedule *schedule, struct error *error);

static inline uint32_t schedule_tensor(const struct schedule *schedule, const struct value *value)
{
    return schedule->tensor_indices[value->id];
}

static inline struct storage *schedule_storage(const struct schedule *schedule,
                                               const struct value *value)
{
    return &schedule->storages[schedule->tensors[schedule_tensor(schedule, value)].storage];
}

/* The parts of schedule_create(), in order. */
int schedule_assign_storage(struct model *model, const struct constant_table *constants, bool share,
                            struct schedule *schedule, struct error *error);
void schedule_find_lifetimes(struct schedule *schedule);
void schedule_reuse_inputs(struct schedule *schedule);
