#include "sched/worker/idle_work.h"

#include "sched/worker/clock.h"
#include "sched/worker/run_queue.h"

#include <unistd.h>

/* About a microsecond's reading of new weights, and much less of ones that should be there. */
#define WARM_SLICE_BYTES ((size_t)16 << 10)
#define REWARM_SLICE_BYTES ((size_t)4 << 10)

/* The first weights take this much of L2, which leaves room for what else passes through. */
#define FRONT_EIGHTHS 5
#define SLICES_PER_FAR_SLICE 8
#define USUAL_L2_BYTES ((size_t)512 << 10)

/* A request that arrives during a warm-up run waits for it. Ahead of a tick that is worth it for
 * longer models; through a silence the runs are short, and too rare to show in the p99. */
#define LONGEST_WARM_UP_FOR_TICK (150 * MICROSECOND)
#define LONGEST_WARM_UP_IN_SILENCE (20 * MICROSECOND)
#define SILENCE_PER_WARM_UP 300

/* Until then, the last run has left the caches as the next one wants them. */
#define SILENCE_BEFORE_REREADING (100 * MICROSECOND)

/* Only a run brings each core of a team its own weights. The limit is on one core's run time. */
#define LONGEST_WARM_UP_FOR_TEAM (500 * MICROSECOND)
#define LONGEST_WAIT_FOR_HELPERS (200 * MICROSECOND)

/* A warm-up that took too long may have been preempted, so it is tried again in time. */
#define WARM_UP_RETRY_DECAY 16

/* A slice of work ahead is as long as a short run, and must keep a cold channel waiting no longer.
 */
#define COLD_LOOKS_PER_SLICE 40

static bool warm_up_for_tick(struct stream *stream, struct channel *channel)
{
    struct sched_entry *entry = &channel->entry;
    if (!entry->wants_warm_up)
        return false;
    if (entry->uses_team && !team_wake(&stream->team) &&
        stream->now - entry->tick.opened < LONGEST_WAIT_FOR_HELPERS)
        return true;
    entry->wants_warm_up = false;
    int64_t longest = entry->uses_team ? LONGEST_WARM_UP_FOR_TEAM : LONGEST_WARM_UP_FOR_TICK;
    /* The estimate includes the work ahead, which is done by now, so only trying tells the rest. */
    bool works_ahead = stream->lease.runner.program->ahead_bytes > 0;
    if ((works_ahead ? entry->warm_up_ns : entry->run_ns) > longest) {
        entry->warm_up_ns -= entry->warm_up_ns / WARM_UP_RETRY_DECAY;
        return false;
    }
    channel_warm_up(channel, &stream->lease);
    stream->last_warm_up = clock_now();
    entry->warm_up_ns = stream->last_warm_up - stream->now;
    return true;
}

static bool work_for(struct stream *stream, struct channel *channel)
{
    struct lease *lease = &stream->lease;
    if (channel_lags(channel, lease->publication))
        return false;
    if (channel->entry.is_hot && !channel->entry.uses_team &&
        lease_warm(lease, &channel->entry.warming, WARM_SLICE_BYTES)) {
        run_queue_look_at_cold(stream, 1);
        return true;
    }
    if (channel->session.state && keyed_state_work(channel->session.state, &lease->runner)) {
        run_queue_look_at_cold(stream, COLD_LOOKS_PER_SLICE);
        return true;
    }
    return warm_up_for_tick(stream, channel);
}

bool idle_work_do_slice(struct stream *stream)
{
    struct channel *channel = TAILQ_FIRST(&stream->idle_work);
    if (!channel || stream->is_blocked)
        return false;
    /* A run that is pending on a device brings the channel back here when it is answered. */
    bool is_moot = channel->entry.is_pending || stream->stopping;
    int status =
        is_moot ? -ECANCELED : lease_take(&stream->lease, channel->container, channel->binding);
    if (status == -EAGAIN) {
        stream->is_blocked = true;
        return false;
    }
    bool worked = status == 0 && work_for(stream, channel);
    /* Channels take turns between keys, so that one's long sweep does not hold up the others. */
    const struct keyed_state *state = channel->session.state;
    if (!worked || (state && !work_ahead_holds_instance(&state->work)))
        run_queue_remove_idle_work(stream, channel);
    if (worked) {
        run_queue_add_idle_work(stream, channel);
        worker_clock_reset(stream);
    } else {
        ticks_note_warm(stream, channel);
    }
    return true;
}

void idle_work_start(struct stream *stream)
{
    long l2_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    stream->rereading.front_bytes =
        (l2_bytes > 0 ? (size_t)l2_bytes : USUAL_L2_BYTES) / 8 * FRONT_EIGHTHS;
}

/* Going round weights that outgrow L2 would leave there just those that a run needs last, and by
 * then it has pushed them out. So most slices go round only the first weights. */
static void rewarm_slice(struct stream *stream)
{
    struct rereading *rereading = &stream->rereading;
    bool is_front = ++rereading->slices % SLICES_PER_FAR_SLICE != 0;
    struct warming *warming = is_front ? &rereading->front : &rereading->all;
    if (!lease_warm(&stream->lease, warming, REWARM_SLICE_BYTES) ||
        (is_front && warming->bytes >= rereading->front_bytes))
        *warming = (struct warming){0};
}

bool idle_work_reread_weights(struct stream *stream)
{
    const struct channel *channel = stream->last_served;
    if (!channel || channel->entry.run_ns <= LONGEST_WARM_UP_IN_SILENCE ||
        stream->now - channel->entry.tick.rhythm.last_answer < SILENCE_BEFORE_REREADING ||
        channel->entry.uses_team || !stream->lease.runner.instance)
        return false;
    rewarm_slice(stream);
    return true;
}

void idle_work_keep_warm(struct stream *stream)
{
    struct channel *channel = stream->last_served;
    if (stream->lease.runner.instance && !(channel && channel->entry.uses_team))
        rewarm_slice(stream);
    if (!channel || channel->entry.run_ns > LONGEST_WARM_UP_IN_SILENCE)
        return;
    int64_t silence = (channel->entry.run_ns + REQUEST_OVERHEAD_NS) * SILENCE_PER_WARM_UP;
    if (stream->now - stream->last_warm_up > silence &&
        stream->now - channel->entry.tick.rhythm.last_answer > silence) {
        stream->last_warm_up = stream->now;
        channel_warm_up(channel, &stream->lease);
    }
}
