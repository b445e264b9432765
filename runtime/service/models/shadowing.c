#include "service/models/shadowing.h"

#include "base/log.h"
#include "shm/clock.h"

#include <ringside/admin.h>

/* Then the channels of a worker that is stuck in an old run go without their warmed states. */
#define LONGEST_GRACE SECOND

/* Whoever has a model's turn changes its `shadow` under this, and others read it under this. */
static pthread_mutex_t shadows_lock = PTHREAD_MUTEX_INITIALIZER;

int shadowing_start(struct change *change, struct generation *generation, struct error *error)
{
    return shadow_start(change->recorder, change->container->recorded_as, generation,
                        change->max_shadow_bytes, &change->new_shadow, error);
}

bool shadowing_promotes(const struct change *change, const struct generation *generation)
{
    const struct shadow *shadow = change->model->shadow;
    return shadow && shadow_generation(shadow) == generation &&
           !(change->flags & (RINGSIDE_KEEP_STATE | RINGSIDE_RESET_STATE)) &&
           signature_has_state(&generation->model->signature);
}

static void record_swap(struct change *change)
{
    struct container *container = change->container;
    if (!container->recorded_as)
        container->recorded_as = ++change->recorder->models;
    struct event_header swap = {
        .model = container->recorded_as,
        .uid = change->user,
        .resets = change->publication ? (uint32_t)change->publication->resets : 0,
        .flags = (change->is_rollback ? EVENT_ROLLBACK : 0) |
                 (change->state_flags == RINGSIDE_WARMED_STATE ? EVENT_PROMOTION : 0)};
    recorder_note_swap(change->recorder, swap, change->model->name, change->next.active);
}

void shadowing_before_publishing(struct change *change)
{
    if (!change->recorder || !change->container)
        return;
    if (change->publication || !change->next.active)
        record_swap(change);
    if (change->publication && change->state_flags == RINGSIDE_WARMED_STATE) {
        change->replaced = atomic_load(&change->container->published);
        shadow_begin_promotion(change->model->shadow, change->publication->resets);
    }
}

/* A worker lets go of a publication only after it has recorded its last request on it. */
static void await_workers(const struct change *change)
{
    int64_t deadline = clock_now() + LONGEST_GRACE;
    for (size_t i = 0; i < MAX_PINS; i++)
        while (atomic_load(&change->reclaimer->pins[i].object) == change->replaced &&
               clock_now() < deadline)
            clock_sleep(MICROSECOND);
}

void shadowing_after_publishing(struct change *change)
{
    struct served_model *model = change->model;
    struct shadow *old = model->shadow;
    if (change->replaced) {
        await_workers(change);
        size_t count = shadow_finish_promotion(old);
        log_info("model %s: the shadow has warmed the states of %zu keys", model->name, count);
        change->state_flags = count ? RINGSIDE_WARMED_STATE : RINGSIDE_RESET_STATE;
    }
    if (old && shadow_generation(old) == change->next.staged)
        return;
    pthread_mutex_lock(&shadows_lock);
    model->shadow = change->new_shadow;
    pthread_mutex_unlock(&shadows_lock);
    change->new_shadow = NULL;
    shadow_destroy(old);
}

struct shadow_totals shadowing_totals(const struct served_model *model)
{
    pthread_mutex_lock(&shadows_lock);
    struct shadow_totals totals =
        model->shadow ? shadow_totals(model->shadow) : (struct shadow_totals){0};
    pthread_mutex_unlock(&shadows_lock);
    return totals;
}

json_t *shadowing_report(const struct served_model *model)
{
    pthread_mutex_lock(&shadows_lock);
    json_t *report = model->shadow ? shadow_report(model->shadow) : json_null();
    pthread_mutex_unlock(&shadows_lock);
    return report;
}
