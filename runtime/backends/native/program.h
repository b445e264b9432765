/* The native backend's own structs. An instance is a struct machine. */
#pragma once

#include "backends/native/native.h"
#include "engine/exec/machine.h"

struct native_program {
    struct program base;
    struct model *model;

    struct limits limits;
    enum planner planner;
    bool share_storage;
    bool works_ahead;
    struct machine_options machine_options;

    struct constant_table constants;
    struct schedule schedule;
    struct layout layout;
    bool has_dynamic_shapes; /* in its signature or inside */
    double tick_share;
    uint64_t executables_made;
};

struct executable {
    const struct native_program *program;
    void *const *constants;
    uint64_t serial; /* unlike an address, it is never used again */
    bool has_dynamic_shapes;
};

static inline void native_bind_constants(struct frame *frame, const struct executable *executable)
{
    if (__builtin_expect(frame->constants_serial == executable->serial, 1))
        return;
    for (const struct patch *patch = frame->constants.first; patch < frame->constants.end; patch++)
        patch_apply(patch, executable->constants[patch->index]);
    frame->constants_serial = executable->serial;
}

int native_run(const struct executable *executable, struct instance *instance,
               const struct run *run);
void native_work_ahead(const struct executable *executable, struct instance *instance,
                       struct ahead_job *const *jobs, size_t count, bool at_once);
void native_time_nodes(struct instance *instance, struct node_timer *timer);

int native_create_instance(struct program *base, int node, struct instance **instance,
                           struct error *error);
int native_create_probe(const struct program *base, struct instance **instance,
                        struct error *error);
void native_destroy_instance(struct instance *instance);
int native_measure(struct instance *probe, struct arena_demand **result, struct error *error);
void native_add_demand(struct program *base, const struct arena_demand *demand);
void native_forget_demands(struct program *base, bool unlearns);
int native_replan(struct program *base, bool *changed, struct error *error);
