#include "sched/worker/worker.h"

#include "sched/placement/placement.h"
#include "sched/worker/clock.h"
#include "sched/worker/doorbell.h"
#include "sched/worker/helpers.h"
#include "sched/worker/idle_work.h"
#include "sched/worker/run_queue.h"
#include "shm/bell.h"

#include <sys/param.h>

/* A wake costs about this much, so an answer waits no longer for others to share it. */
#define BELL_DELAY (10 * MICROSECOND)

/* How much running pays for one more look at a cold channel. */
#define RUN_NS_PER_COLD_LOOK 256

/* Idle passes that look at hot channels alone: a closed loop's next request comes within them. */
#define ATTENTIVE_PASSES 32
#define PASSES_PER_CLOCK 64
#define PASSES_PER_COLD_LOOK_WITH_TICKS 8

/* A yield takes about as long as this many looks. */
#define COLD_LOOKS_PER_YIELD 32

/* Beside a slow run a wake-up is cheap, so its worker only waits for a client's next request. */
#define SLOW_WORKER_POLL_TIME (200 * MICROSECOND)

/* Nothing rings when another worker frees an instance. */
#define RETRY_INTERVAL (100 * MICROSECOND)

static void note_answer(struct stream *stream, struct channel *channel)
{
    if (channel->session.state)
        run_queue_add_idle_work(stream, channel);
    if (channel->entry.needs_bell)
        return;
    channel->entry.needs_bell = true;
    channel->entry.next_bell = stream->awaiting_bell;
    stream->awaiting_bell = channel;
}

/* A child's worker counts in the page of one of its loans. NULL if nothing is counted. */
static struct stats_worker *stats_of(const struct stream *stream, const struct channel *channel)
{
    return channel && channel->loan ? &channel->loan->worker : stream->config.stats;
}

static void ring_bells(struct stream *stream)
{
    if (!stream->awaiting_bell)
        return;
    bell_fence(); /* twin in the client's park */
    for (struct channel *channel = stream->awaiting_bell; channel;
         channel = channel->entry.next_bell) {
        channel->entry.needs_bell = false;
        if (!park_needs_bell(&channel->ring.header->client_park, &channel->ring.client_park_rung))
            continue;
        bell_ring(channel->ring.bell);
        struct stats_worker *stats = stats_of(stream, channel);
        if (stats)
            stats_add(&stats->wakes, 1);
    }
    stream->awaiting_bell = NULL;
    stream->bell_wait_ns = 0;
}

static void let_go(struct stream *stream, struct channel *channel)
{
    ring_bells(stream); /* which takes it off that list */
    hold_drop(&channel->reclaimable);
}

void worker_remove_channel(struct stream *stream, struct channel *channel)
{
    ring_bells(stream);
    io_unwatch(&stream->loop, &channel->entry.doorbell);
    ticks_forget(stream, channel);
    if (channel->entry.uses_team)
        team_sleep(&stream->team);
    run_queue_remove(stream, channel);
}

void worker_close_channel(struct stream *stream, struct channel *channel)
{
    if (!atomic_load_explicit(&channel->entry.is_released, memory_order_relaxed))
        worker_remove_channel(stream, channel);
    channel->entry.is_closing = true;
    if (!channel->entry.is_pending)
        let_go(stream, channel);
}

static bool reap_pending(struct stream *stream)
{
    bool reaped = false;
    for (struct channel *channel = TAILQ_FIRST(&stream->pending), *next; channel; channel = next) {
        next = TAILQ_NEXT(channel, entry.pending);
        if (!channel_reap(channel))
            continue;
        reaped = true;
        if (!channel->entry.is_closing)
            note_answer(stream, channel);
        if (channel->started_count > 0)
            continue;
        TAILQ_REMOVE(&stream->pending, channel, entry.pending);
        channel->entry.is_pending = false;
        if (channel->entry.is_closing)
            let_go(stream, channel);
    }
    return reaped;
}

void worker_finish_pending(struct stream *stream, const struct channel *channel)
{
    while (channel->entry.is_pending)
        if (!reap_pending(stream))
            sched_yield();
}

/* A stopping stream runs one ring's worth more, whatever a client makes of the refusal. */
static int refusal_for(struct stream *stream, const struct channel *channel)
{
    bool runs = channel->entry.drain_allowance > 0 &&
                !atomic_load_explicit(&stream->giving_up, memory_order_relaxed);
    return runs ? 0 : -ESHUTDOWN;
}

static void after_serving(struct stream *stream, struct channel *channel, bool has_run)
{
    int64_t spent = (has_run ? channel->entry.run_ns : 0) + REQUEST_OVERHEAD_NS;
    worker_clock_note_request(stream, channel, has_run, spent);
    note_answer(stream, channel);
    if (channel->entry.shares_cpu != placement_gives_way(stream)) {
        ring_bells(stream);
        placement_mind_client(stream, channel);
    }
    placement_tell_client(stream, channel);
    stream->wants_to_linger |= !rhythm_tick_is_over(&channel->entry.tick.rhythm);
    run_queue_note_served(stream, channel, has_run);
    if (stream->stopping && channel->entry.drain_allowance > 0)
        channel->entry.drain_allowance--;
    if (channel->started_count > 0 && !channel->entry.is_pending) {
        channel->entry.is_pending = true;
        TAILQ_INSERT_TAIL(&stream->pending, channel, entry.pending);
    }
    /* In proportion, so that a cold channel of high priority waits for one long run at most. */
    if (stream->cold_count)
        run_queue_look_at_cold(stream, 1 + (size_t)spent / RUN_NS_PER_COLD_LOOK);
}

/* The request waits while the channel goes to the process that can run it. */
__attribute__((cold)) static enum serving redirect(struct stream *stream, struct channel *channel)
{
    if (stream->stopping)
        return channel_serve(channel, &stream->lease, -ESHUTDOWN);
    if (!atomic_exchange(&channel->entry.is_misplaced, true))
        doorbell_ring(stream->config.host->review);
    return BLOCKED;
}

static bool serve(struct stream *stream, struct channel *channel)
{
    if (stream->awaiting_bell) {
        stream->bell_wait_ns += channel->entry.run_ns + REQUEST_OVERHEAD_NS;
        if (stream->bell_wait_ns > BELL_DELAY)
            ring_bells(stream);
    }
    int refusal = stream->stopping ? refusal_for(stream, channel) : 0;
    if (channel->entry.uses_team)
        helpers_avoid_client(stream, channel);
    uint64_t shared_jobs = stream->team.shared_jobs;
    atomic_store_explicit(&stream->running_model, channel->container, memory_order_relaxed);
    atomic_store_explicit(&stream->running_since, stream->now, memory_order_relaxed);
    enum serving outcome = channel_serve(channel, &stream->lease, refusal);
    atomic_store_explicit(&stream->running_since, 0, memory_order_relaxed);
    if (outcome == SERVED)
        channel->entry.uses_team = stream->team.shared_jobs != shared_jobs;
    else if (outcome == MISPLACED)
        outcome = redirect(stream, channel);
    channel->entry.is_blocked = outcome == BLOCKED;
    stream->is_blocked |= channel->entry.is_blocked;
    if (outcome == BLOCKED || outcome == VANISHED)
        return false;
    after_serving(stream, channel, outcome == SERVED);
    return true;
}

static bool serve_next(struct stream *stream)
{
    stream->is_blocked = false;
    for (unsigned levels = stream->hot_levels; levels;) {
        int level = 31 - __builtin_clz(levels);
        levels ^= 1u << level;
        struct channel *channel;
        TAILQ_FOREACH (channel, &stream->hot[level], entry.turn) {
            ring_prefetch_after(channel->ring.watched, channel->ring.request_lines);
            if (channel_has_request(channel) && serve(stream, channel))
                return true;
        }
    }
    return false;
}

/* Returns when the sleep must end, for the sake of doorbells that are not watched. */
static int64_t announce_parking(struct stream *stream)
{
    int64_t end = NEVER;
    struct channel *channel;
    TAILQ_FOREACH (channel, &stream->unparked, entry.unparked) {
        park_announce(&channel->ring.header->worker_park, ++channel->entry.parks);
        if (!channel->entry.doorbell.watched) {
            int64_t next_look = doorbell_watch(channel, stream->now);
            end = MIN(end, next_look);
        }
    }
    stream->is_parked = true;
    return end;
}

/* Put off until the worker polls again: a client rings at most once for a sleep that is over. */
static void end_park(struct stream *stream)
{
    struct channel *channel;
    TAILQ_FOREACH (channel, &stream->unparked, entry.unparked)
        park_end(&channel->ring.header->worker_park);
    stream->is_parked = false;
}

/* A cold channel without a request stays parked from here on, so later sleeps pass it by. */
static bool find_last_requests(struct stream *stream)
{
    bool found = false;
    for (struct channel *channel = TAILQ_FIRST(&stream->unparked), *next; channel; channel = next) {
        next = TAILQ_NEXT(channel, entry.unparked);
        if (!channel->entry.is_blocked && channel_has_request(channel)) {
            run_queue_make_hot(stream, channel);
            found = true;
        } else if (!channel->entry.is_hot && channel->entry.doorbell.watched) {
            run_queue_leave_parked(stream, channel);
        }
    }
    return found;
}

static int64_t wake_time(const struct stream *stream)
{
    if (stream->is_blocked)
        return stream->now + RETRY_INTERVAL;
    int64_t wake = ticks_next_wake(stream);
    int64_t rest_end = stream->realtime.is_resting ? realtime_rest_end(&stream->realtime) : NEVER;
    return MIN(wake, rest_end);
}

static void park(struct stream *stream)
{
    int64_t next_look = announce_parking(stream);
    bell_fence(); /* twin in the client's submit */
    if (find_last_requests(stream))
        return;
    struct channel *channel;
    TAILQ_FOREACH (channel, &stream->pending, entry.pending)
        channel_notify(channel, stream->loop.wake.fd);
    if (stream->stopping && !stream->is_blocked && TAILQ_EMPTY(&stream->pending))
        atomic_store(&stream->drained, true);
    /* A blocked worker keeps its claim on the next free instance, for one short sleep at a time. */
    if (!stream->is_blocked || stream->lease.runner.instance)
        lease_end(&stream->lease);
    struct stats_worker *stats = stats_of(stream, TAILQ_FIRST(&stream->members));
    if (stats)
        stats_add(&stats->sleeps, 1);
    int64_t wake = wake_time(stream);
    wake = MIN(wake, next_look);
    team_sleep(&stream->team);
    placement_note_sleep(stream);
    mailbox_sleep(&stream->mailbox, wake);
    worker_clock_reset(stream);
    placement_note_wake(stream, wake);
    ticks_note_wake(stream, wake);
}

/* Whether another task wants the worker's CPU. */
static bool has_rival(const struct stream *stream)
{
    return atomic_load_explicit(&stream->crowded, memory_order_relaxed) ||
           atomic_load_explicit(&stream->has_neighbour, memory_order_relaxed) ||
           contention_gives_way(&stream->contention, stream->now);
}

static bool may_poll(const struct stream *stream, bool is_rivalled)
{
    const struct stream_config *config = &stream->config;
    if (stream->stopping || stream->quitting || config->wait == RINGSIDE_WAIT_SLEEP ||
        stream->realtime.is_resting)
        return false;
    if (TAILQ_EMPTY(&stream->members) &&
        atomic_load_explicit(&config->host->is_in_hand_over, memory_order_relaxed))
        return false;
    if (config->fifo && (is_rivalled || stream->sharing_clients))
        return false; /* under SCHED_FIFO, yielding gives no way */
    if (config->wait == RINGSIDE_WAIT_SPIN)
        return !is_rivalled || !TAILQ_EMPTY(&stream->members);
    /* Only after that client's own request, so that it cannot stop the polling for everyone. */
    bool client_needs_cpu = stream->last_served && stream->last_served->entry.shares_cpu;
    return !is_rivalled && !client_needs_cpu;
}

/* After a request the worker lingers for the next, unless the rhythm says that none will come. */
static bool has_reason_to_poll(struct stream *stream)
{
    const struct stream_config *config = &stream->config;
    int64_t limit = config->kind == WORKER_SLOW ? SLOW_WORKER_POLL_TIME : NEVER;
    if (stream->wants_to_linger)
        stream->linger_end = clock_after(stream->now, MIN(config->poll_time_ns, limit));
    stream->wants_to_linger = false;
    return config->wait == RINGSIDE_WAIT_SPIN || stream->now < stream->linger_end ||
           ticks_are_awaited(stream);
}

static void mind_lease(struct stream *stream)
{
    struct lease *lease = &stream->lease;
    if (lease_is_superseded(lease)) {
        lease_end(lease);
        run_queue_add_all_idle_work(stream);
    } else if (lease->runner.instance ? lease_instance_is_wanted(lease) : !stream->is_blocked) {
        /* The second: the request that claimed an instance has gone, and the claim must too. */
        lease_end(lease);
    }
}

static void poll_once(struct stream *stream, uint64_t passes, bool is_rivalled)
{
    if (is_rivalled || stream->sharing_clients) {
        run_queue_look_at_cold(stream, COLD_LOOKS_PER_YIELD);
        sched_yield();
        return;
    }
    /* Each look is likely to miss the cache, and to push out some of what a tick will need. */
    bool looks = TAILQ_EMPTY(&stream->ticking) || passes % PASSES_PER_COLD_LOOK_WITH_TICKS == 0;
    if (passes > ATTENTIVE_PASSES && looks)
        run_queue_look_at_cold(stream, 1);
    if (!idle_work_reread_weights(stream))
        cpu_relax();
}

/* One pass without work. Returns whether the worker has slept. */
static bool idle(struct stream *stream, uint64_t passes)
{
    bool is_rivalled = has_rival(stream);
    bool polls = may_poll(stream, is_rivalled);
    if (!polls || passes % PASSES_PER_CLOCK == 0) {
        worker_clock_read(stream);
        bool has_opened_window = ticks_advance(stream);
        if (!has_opened_window && !(polls && has_reason_to_poll(stream))) {
            park(stream);
            return true;
        }
        idle_work_keep_warm(stream);
    }
    if (stream->is_parked && polls)
        end_park(stream);
    poll_once(stream, passes, is_rivalled);
    return false;
}

void worker_run(struct stream *stream)
{
    idle_work_start(stream);
    uint64_t idle_passes = 0;
    helpers_start(stream);
    for (;;) {
        if (mailbox_has_messages(&stream->mailbox)) {
            mailbox_deliver(&stream->mailbox);
            worker_clock_reset(stream);
            stream->wants_to_linger = true;
        }
        bool worked = !TAILQ_EMPTY(&stream->pending) && reap_pending(stream);
        stream->wants_to_linger |= worked;
        if (serve_next(stream) || worked) {
            idle_passes = 0;
            continue;
        }
        ring_bells(stream);
        if (stream->quitting && TAILQ_EMPTY(&stream->pending))
            break;
        if (idle_work_do_slice(stream))
            continue;
        mind_lease(stream);
        /* The pass after a sleep reads the clock, to learn whether there is any reason to poll. */
        if ((stream->is_blocked || TAILQ_EMPTY(&stream->idle_work)) && idle(stream, ++idle_passes))
            idle_passes = PASSES_PER_CLOCK - 1;
    }
    lease_end(&stream->lease);
    team_stop(&stream->team);
}
