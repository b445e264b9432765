#include "witness.h"

#include "models.h"
#include "process.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

/* Like a control loop, it rests between rounds. */
#define REST (200 * MICROSECOND)

/* The totals are floats, and stay exact. */
#define STEPS_PER_RESET 100000

#define BURST 3
#define MICROSECOND_BUCKETS 100000

static pid_t witness;

static struct {
    atomic_llong rounds;
    atomic_bool is_dismissed;
    atomic_uint round_trips[MICROSECOND_BUCKETS];
} * record;

static void count_on(ringside_channel *channel, int64_t *step)
{
    ringside_request *requests[BURST];
    for (int i = 0; i < BURST; i++)
        requests[i] = submit(counter_prepare(channel, 0, 2));
    for (int i = 0; i < BURST; i++) {
        CHECK_OK(await(requests[i]));
        CHECK_EQUAL(ringside_step(requests[i]), ++*step);
        CHECK_EQUAL(counter_collect(requests[i]), 2 * *step);
    }
    if (*step >= STEPS_PER_RESET) {
        CHECK_OK(ringside_reset_state(channel, 0));
        *step = 0;
    }
}

static bool is_answer_of(const float *output, int variant, int number)
{
    float expected[LAYERS_OUTPUTS];
    layers_output(variant, number, expected);
    for (int i = 0; i < LAYERS_OUTPUTS; i++)
        if (output[i] != expected[i])
            return false;
    return true;
}

struct served {
    uint64_t generation;
    int variant;
};

static void ask_layers(ringside_channel *channel, int number, struct served *served)
{
    int64_t start = clock_now();
    ringside_request *request = layers_submit(channel, number);
    CHECK_OK(await(request));
    int64_t bucket = (clock_now() - start) / MICROSECOND;
    record->round_trips[bucket < MICROSECOND_BUCKETS ? bucket : MICROSECOND_BUCKETS - 1]++;

    const float *output = ringside_output(request, 0);
    uint64_t generation = ringside_generation(request);
    CHECK(generation >= served->generation);
    if (generation > served->generation)
        *served = (struct served){generation, is_answer_of(output, 1, number) ? 1 : 2};
    CHECK(is_answer_of(output, served->variant, number));
    ringside_release(request);
}

static void watch(void)
{
    client = connect_client();
    ringside_channel *counter = open_channel("counter", NULL);
    ringside_channel *layers = open_channel("layers", NULL);
    struct served served = {1, 1};
    for (int64_t step = 0; !record->is_dismissed; record->rounds++) {
        sleep_for(REST);
        ask_layers(layers, (int)record->rounds, &served);
        count_on(counter, &step);
    }
}

void serve_with_witness(const char *const *arguments)
{
    serve(arguments);
    CHECK_EQUAL(load("negate", negate_model(), NULL), 1);
    CHECK_EQUAL(load("layers", layers_model(1), NULL), 1);
    CHECK_EQUAL(load("counter", counter_model(1, COUNTER_WIDTH), OPTIONS(COUNTER_STATE)), 1);
    record = shared_memory(sizeof *record);
    witness = start_child(watch);
    witness_check();
}

static bool has_done(int64_t rounds)
{
    CHECK_EQUAL(waitpid(witness, NULL, WNOHANG), 0);
    return record->rounds >= rounds;
}

void witness_check(void)
{
    int64_t rounds = record->rounds + 2;
    EVENTUALLY(has_done(rounds));
}

/* The microseconds within which `share` of them ended. */
static int percentile(const unsigned *counts, int64_t total, double share)
{
    int bucket = 0;
    for (int64_t seen = 0; (double)seen < share * (double)total; bucket++)
        seen += counts[bucket];
    return bucket;
}

void witness_report(const char *label)
{
    static unsigned counts[MICROSECOND_BUCKETS];
    int64_t total = 0;
    for (int i = 0; i < MICROSECOND_BUCKETS; i++)
        total += counts[i] = atomic_exchange(&record->round_trips[i], 0);
    if (label)
        printf("# the good client %s: %" PRId64 " timed round trips; in us, p50 %d, p99 %d, "
               "p99.9 %d, most %d%s\n",
               label, total, percentile(counts, total, 0.5), percentile(counts, total, 0.99),
               percentile(counts, total, 0.999), percentile(counts, total, 1),
               counts[MICROSECOND_BUCKETS - 1] ? " or more" : "");
}

void witness_dismiss(void)
{
    witness_check();
    record->is_dismissed = true;
    CHECK_EQUAL(exit_status(witness), 0);
    EVENTUALLY(is_idle(runtime.pid));
}
