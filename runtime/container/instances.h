/* A program's instances. Workers take and return them without a lock. */
#pragma once

#include "container/compiled.h"

enum instance_state { INSTANCE_FREE, INSTANCE_RUNNING, INSTANCE_PENDING };

struct pooled_instance {
    _Alignas(128) _Atomic enum instance_state state;
    struct instance *instance;
    void *ahead;           /* ahead_bytes, for a run whose caller has no room for them */
    uint64_t ahead_ticket; /* counts slices, so that a job sees when it was displaced */
};

struct instance_pool {
    atomic_uint references;
    struct compiled_model *model;
    uint64_t plan; /* the model's `plans` when they were made */
    size_t count;

    /* A worker that found none free. The others hand theirs back until it has one. */
    _Atomic(const void *) claimant;

    struct pooled_instance items[];
};

/* Instance i lies on nodes[i % node_count]. */
int instance_pool_create(struct compiled_model *model, size_t count, const int *nodes,
                         size_t node_count, struct instance_pool **pool, struct error *error);

/* One instance for a trial at a channel's shapes. If the program can outgrow its plan, that is a
 * probe, and then any thread can call this. */
int instance_pool_create_for_trial(struct compiled_model *model, struct instance_pool **pool,
                                   struct error *error);

struct instance_pool *instance_pool_retain(struct instance_pool *pool);

/* NULL is allowed. */
void instance_pool_release(struct instance_pool *pool);

/* Worker. Tries `preferred` first. If none is free it returns NULL and tries to become the
 * claimant, which the worker then stays until it succeeds or withdraws. */
struct pooled_instance *instance_take(struct instance_pool *pool, size_t preferred,
                                      const void *worker);
void instance_withdraw_claim(struct instance_pool *pool, const void *worker);

static inline void instance_set_state(struct pooled_instance *instance, enum instance_state state)
{
    atomic_store_explicit(&instance->state, state, memory_order_release); /* for instance_take() */
}
