#include "record/rerun/shadow.h"

#include "base/fpmode.h"
#include "base/json.h"
#include "base/sizes.h"
#include "base/threads/thread.h"
#include "model/report.h"
#include "record/follower.h"
#include "record/rerun/deviation.h"
#include "record/rerun/rerun.h"

#include <math.h>
#include <stdlib.h>

#define STACK_BYTES ((size_t)2 << 20)

/* Each pass of catching up runs what has come during the one before. The live requests will wait
 * for one more, so it goes on until that is short, and gives up on a shadow that stays far behind.
 */
#define SHORT_PASS (200 * MICROSECOND)
#define FEW_RUNS 2
#define LONGEST_LAST_PASS (50 * MILLISECOND)
#define CATCHING_UP_TIME (2 * SECOND)

struct shadow {
    uint32_t model;
    struct player player;
    struct rerun rerun;
    struct follower *follower;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_stopping;
    struct handover *handover; /* during its promotion; it is the generation's */
    size_t warm_keys;

    pthread_mutex_t lock;
    struct shadow_totals totals;
    struct deviation deviations[];
};

static const struct signature_side *outputs_of(const struct shadow *shadow)
{
    return &shadow->player.generation->model->signature.outputs;
}

static void count_run(struct shadow *shadow, const struct event *event,
                      const struct rerun_outcome *outcome)
{
    struct shadow_totals *totals = &shadow->totals;
    totals->runs++;
    totals->run_ns += (uint64_t)outcome->run_ns;
    totals->failures += outcome->status < 0;
    bool has_both = outcome->status == 0 && event_has_outputs(&event->header);
    for (size_t i = 0; has_both && i < outputs_of(shadow)->count; i++) {
        deviation_add(&shadow->deviations[i], &event->outputs[i], &outcome->outputs[i], NULL);
        totals->largest_difference =
            fmax(totals->largest_difference, shadow->deviations[i].largest);
    }
}

static int run_event(void *context, const struct event *event, struct error *error)
{
    struct shadow *shadow = context;
    if (event->model && event->header.model != shadow->model)
        return 0;
    struct rerun_outcome outcome;
    int status = rerun_event(&shadow->rerun, event, &shadow->player, &outcome, error);
    shadow->rerun.has_seen_gap |= status < 0; /* it has forgotten the channel */
    pthread_mutex_lock(&shadow->lock);
    shadow->totals.skipped += outcome.missed + (outcome.why_not != NULL) +
                              (status < 0 && event->header.kind == EVENT_REQUEST);
    if (outcome.has_run)
        count_run(shadow, event, &outcome);
    pthread_mutex_unlock(&shadow->lock);
    return atomic_load(&shadow->is_stopping) ? -ECANCELED : 0;
}

static void *run_shadow(void *argument)
{
    struct shadow *shadow = argument;
    struct error error;
    pthread_setname_np(pthread_self(), "rs-shadow");
    /* Its waking then never preempts a client that has the same CPU. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    fp_mode_flush_denormals();
    while (!atomic_load(&shadow->is_stopping)) {
        clock_sleep(FOLLOWING_INTERVAL);
        follower_poll(shadow->follower, run_event, shadow, &error); /* or it shows as a gap */
    }
    return NULL;
}

static size_t least_bytes(const struct signature_side *side)
{
    size_t bytes = 0;
    for (size_t i = 0; i < side->count; i++)
        bytes += side->tensors[i].bytes;
    return bytes;
}

static int check_model(const struct recorder *recorder, const struct compiled_model *model,
                       struct error *error)
{
    if (!recorder)
        return fail(error, -ENOTSUP,
                    "a shadow follows the recorder, which --record-size 0 has turned off");
    if (model_option_device(&model->options) != DEVICE_CPU)
        return fail(error, -ENOTSUP,
                    "a model on a GPU cannot have a shadow, whose runs would delay "
                    "the live ones; record it, and use `ringside replay --model`");
    size_t bytes = least_bytes(&model->signature.inputs) + least_bytes(&model->signature.outputs);
    size_t limit = tape_max_tensor_bytes(recorder->bytes / TAPE_COUNT);
    if (bytes > limit)
        return fail(error, -ENOTSUP,
                    "a shadow follows the recorder, which leaves out this model's %s of tensors; "
                    "serve it with a --record-size of %zuMiB or more",
                    size_text(bytes).text, bytes * (recorder->bytes / limit) / MIB + 1);
    return 0;
}

int shadow_start(struct recorder *recorder, uint32_t model, struct generation *generation,
                 size_t max_bytes, struct shadow **shadow_out, struct error *error)
{
    int status = check_model(recorder, generation->model, error);
    if (status < 0)
        return status;
    size_t output_count = generation->model->signature.outputs.count;
    struct shadow *shadow = calloc(1, sizeof *shadow + output_count * sizeof *shadow->deviations);
    if (!shadow)
        return fail_memory(error);
    *shadow =
        (struct shadow){model, .rerun = {RERUN_SHADOW, .max_bytes = max_bytes},
                        .lock = PTHREAD_MUTEX_INITIALIZER, .totals.generation = generation->number};
    status = player_create(generation, true, &shadow->player, error);
    if (status == 0)
        status = follower_create(recorder, false, &shadow->follower, error);
    if (status == 0 &&
        (status = thread_start(&shadow->thread, STACK_BYTES, run_shadow, shadow)) < 0)
        error_set_system(error, status, "cannot start a thread for the shadow");
    shadow->has_thread = status == 0;
    if (status < 0)
        shadow_destroy(shadow);
    else
        *shadow_out = shadow;
    return status;
}

static void stop_thread(struct shadow *shadow)
{
    atomic_store(&shadow->is_stopping, true);
    if (shadow->has_thread)
        pthread_join(shadow->thread, NULL);
    shadow->has_thread = false;
    atomic_store(&shadow->is_stopping, false);
}

void shadow_destroy(struct shadow *shadow)
{
    if (!shadow)
        return;
    stop_thread(shadow);
    follower_destroy(shadow->follower);
    rerun_destroy(&shadow->rerun);
    player_destroy(&shadow->player);
    free(shadow);
}

const struct generation *shadow_generation(const struct shadow *shadow)
{
    return shadow->player.generation;
}

struct shadow_totals shadow_totals(struct shadow *shadow)
{
    pthread_mutex_lock(&shadow->lock);
    struct shadow_totals totals = shadow->totals;
    pthread_mutex_unlock(&shadow->lock);
    return totals;
}

json_t *shadow_report(struct shadow *shadow)
{
    const struct signature_side *outputs = outputs_of(shadow);
    const struct shadow_totals *totals = &shadow->totals;
    pthread_mutex_lock(&shadow->lock);
    json_t *report = json_pack(
        "{so so so so so so}", "generation", report_number(totals->generation), "runs",
        report_number(totals->runs), "skipped", report_number(totals->skipped), "failures",
        report_number(totals->failures), "run_ns",
        totals->runs ? report_number(totals->run_ns / totals->runs) : json_null(), "outputs",
        deviations_report(shadow->deviations, outputs->tensors, outputs->count));
    pthread_mutex_unlock(&shadow->lock);
    return report;
}

struct catching_up {
    struct shadow *shadow;
    int64_t deadline;
};

static int run_event_in_time(void *context, const struct event *event, struct error *error)
{
    const struct catching_up *catching_up = context;
    run_event(catching_up->shadow, event, error);
    return clock_now() > catching_up->deadline ? -ETIMEDOUT : 0;
}

/* Returns whether the live requests can afford to wait for the rest. */
static bool catch_up(struct shadow *shadow)
{
    struct error error;
    struct catching_up whole = {shadow, clock_now() + CATCHING_UP_TIME};
    for (int64_t last_pass = NEVER;;) {
        int64_t start = clock_now();
        uint64_t runs = shadow->totals.runs;
        if (follower_poll(shadow->follower, run_event_in_time, &whole, &error) < 0)
            return last_pass < LONGEST_LAST_PASS;
        last_pass = clock_now() - start;
        if (last_pass < SHORT_PASS || shadow->totals.runs - runs <= FEW_RUNS)
            return true;
    }
}

static void hand_over(struct shadow *shadow)
{
    shadow->warm_keys = rerun_hand_over(&shadow->rerun, &shadow->player, shadow->handover);
    atomic_store_explicit(&shadow->handover->is_ready, true,
                          memory_order_release); /* tap_follow() */
    shadow->handover = NULL;
}

void shadow_begin_promotion(struct shadow *shadow, uint64_t resets)
{
    stop_thread(shadow);
    shadow->handover = calloc(1, sizeof *shadow->handover);
    if (!shadow->handover)
        return;
    shadow->handover->resets = resets;
    atomic_store(&shadow->player.generation->handover, shadow->handover);
    if (!catch_up(shadow))
        hand_over(shadow);
}

size_t shadow_finish_promotion(struct shadow *shadow)
{
    struct error error;
    if (shadow->handover) {
        struct catching_up rest = {shadow, clock_now() + CATCHING_UP_TIME};
        follower_poll(shadow->follower, run_event_in_time, &rest, &error);
        hand_over(shadow);
    }
    return shadow->warm_keys;
}
