/* Runs a schedule on the CPU. A machine serves one run at a time; it has an arena and, for each of
 * the last few sets of input shapes, a frame in which every step is prepared. */
#pragma once

#include "engine/exec/budget.h"
#include "engine/exec/layout.h"
#include "engine/ops/op.h"

#define MAX_FRAMES 8
#define WATCHED_BYTES 256

struct step {
    op_run *run;
    struct op_call call;

    op_run *kernel; /* where `run` has something to check first; NULL if there is nothing to do */
    op_resume *resume;
    double work; /* that it adds to the budget; a static step adds that of its stretch, or 0 */
    op_run *unpoisoned;
    op_run *unobserved;
    uint64_t epoch; /* the frame's when it was prepared */
    struct frame *frame;
    const struct scheduled_node *scheduled;
    size_t *view_offsets;

    /* Remembered outputs; or the shapes that were last prepared and the values that decided them.
     */
    void *memo;
};

struct body {
    const struct graph *graph;
    struct step *first;
    struct step *end;
    struct tensor **inputs;
    struct tensor **outputs;
    double uncounted_work; /* of the static steps at its end, which none of them adds */
};

/* A tensor that lies in memory which a run brings along. */
struct patch {
    void **data;
    size_t index; /* of the input, output or constant */
    size_t offset;
};

struct patches {
    struct patch *first;
    struct patch *end;
};

struct frame {
    struct body *bodies; /* by block */
    struct patches inputs;
    struct patches outputs;
    struct patches ahead;
    uint64_t constants_serial;

    /* Goes up whenever a shape may have changed: steps of an older epoch are prepared again. */
    uint64_t epoch;
    uint64_t last_used;
    struct patches constants;
    struct tensor *tensors;
    struct machine *machine;
};

struct room {
    void *data;
    size_t capacity;
};

/* Temporary memory for a storage that has outgrown its place. */
struct spill {
    struct room room;
    size_t needed;
    uint32_t next;
};

struct machine_options {
    int64_t loop_limit;
    int64_t run_limit_ns;
    double work_limit;
    bool poison; /* overwrite each range of the arena when it is born and when it dies */
};

struct machine {
    struct frame *frame; /* the current one */
    struct frame frames[MAX_FRAMES];
    size_t frame_count;
    uint64_t frame_uses;

    const struct schedule *schedule;
    struct layout *layout;
    bool owns_layout; /* for whoever destroys it */
    struct machine_options options;
    struct room *rooms;   /* by storage: its place in the arena, or the output's */
    struct spill *spills; /* likewise */
    uint32_t first_spill;
    size_t callers_spill_limit; /* 0: none */
    size_t spilled_bytes;
    size_t swept_bytes; /* what was left of those after the last sweep */
    bool has_spilled;   /* this run has needed more than the spills that were kept */
    bool has_overflowed;
    int64_t iterations;
    struct budget budget;
    char *ahead_arena;  /* the part that the work ahead uses */
    size_t passes_left; /* after the one that a step ahead is running in */
    void *observer;     /* for whoever stands in for the steps' entries */

    size_t mapped_bytes;
    struct error error; /* of the run that failed */
};

/* With the layout's current plan, and its memory faulted in on that NUMA node. */
int machine_create(struct layout *layout, const struct machine_options *options, int node,
                   struct machine **result, struct error *error);
void machine_destroy(struct machine *machine);

size_t frame_bytes(const struct schedule *schedule);

/* `memory` is zeroed, and has frame_bytes(). */
int frame_build(struct frame *frame, struct machine *machine, char *memory);

/* Gives a storage at least `bytes`, of which the first `keep` stay as they were. */
int frame_reserve(const struct step *step, uint32_t storage, size_t bytes, size_t keep,
                  void **memory);
void frame_place(const struct frame *frame, uint32_t storage, void *memory);

/* After every run of a dynamic schedule. */
void machine_finish_run(struct machine *machine, int status);

/* Calls the operator's prepare(), which sets `kernel`. */
int step_prepare(struct step *step, size_t *scratch_bytes);

/* At the shapes that it was prepared for. */
double step_work(const struct step *step);

op_run step_run_counted;
op_run step_run_first_counted;
op_run step_run_shaped;
op_run step_run_valued;
op_run step_run_poisoned;

/* Puts the node's name before the message. */
__attribute__((cold)) int step_failed(const struct step *step, int status);

static inline struct step *call_step(const struct op_call *call)
{
    return (struct step *)((char *)call - offsetof(struct step, call));
}

static inline int body_run(const struct body *body)
{
    for (const struct step *step = body->first, *end = body->end; step < end; step++) {
        int status = step->run(&step->call);
        if (__builtin_expect(status < 0, 0))
            return step_failed(step, status);
    }
    return 0;
}

/* `memory` can be NULL for what the run does not read. */
static inline void patch_apply(const struct patch *patch, void *memory)
{
    *patch->data = (void *)((uintptr_t)memory + patch->offset);
}

/* For control operators, whose outputs and whose subgraphs' inputs they size themselves. */

const struct body *call_body(const struct op_call *call, const struct graph *graph);
int call_run_body(const struct op_call *call, const struct body *body);
int call_count_iteration(const struct op_call *call);
int call_set_shape(const struct op_call *call, struct tensor *tensor, const ringside_shape *shape);
int call_reserve(const struct op_call *call, struct tensor *tensor, size_t bytes, size_t keep);

/* Gives `to` the shape and the contents of `from`. */
int call_assign(const struct op_call *call, struct tensor *to, const struct tensor *from);
