/* A stream: one worker thread and the channels that it serves. The control loop makes these
 * calls, passing its own loop as `from`. */
#pragma once

#include "base/threads/team.h"
#include "sched/channel.h"
#include "sched/placement/contention.h"
#include "sched/placement/realtime.h"
#include "sched/topology.h"

#include <ringside/client.h>
#include <semaphore.h>

#define MAX_SLOW_WORKERS 32
#define MAX_STREAMS (MAX_PINS - MAX_SLOW_WORKERS)
#define PRIORITY_LEVELS (RINGSIDE_MAX_PRIORITY - RINGSIDE_MIN_PRIORITY + 1)

/* What a request costs besides its run, by estimate. */
#define REQUEST_OVERHEAD_NS 100

/* What the workers know of the host and of each other. */
struct worker_host {
    const struct topology *topology;
    double realtime_share;
    atomic_bool has_worker[CPU_SETSIZE]; /* the control loop keeps it up to date */

    /* A worker with no channels then leaves its CPU to the other runtime's. */
    atomic_bool is_in_hand_over;

    /* An eventfd. A worker rings it when its CPU or a channel's pace has changed, or when it has
     * released a channel. */
    int review;
};

enum worker_kind {
    WORKER_PINNED,  /* on a CPU that the user named */
    WORKER_MOVABLE, /* pinned too, to a CPU that it can change */
    WORKER_SLOW,    /* for a slow model: the kernel places it, among the CPUs that it is given */
};

struct stream_config {
    const char *name; /* must outlast the stream */
    const struct worker_host *host;
    enum worker_kind kind;
    bool sorts_by_pace; /* it says which of its channels are slow */
    int cpu;
    ringside_wait_mode wait;
    int64_t poll_time_ns;
    int fifo;
    bool background;
    struct pin *pin;
    struct stats_worker *stats; /* or NULL */
    struct tapes *tapes;        /* NULL if no channel has a tap */
};

TAILQ_HEAD(channel_list, channel);

/* Where a polling worker has got to in the last model's weights: in all, and in those that fit L2.
 */
struct rereading {
    struct warming all, front;
    size_t front_bytes;
    unsigned slices;
};

struct stream {
    struct stream_config config;
    pthread_t thread;
    sem_t started;
    int start_status;
    struct error *start_error;
    struct io_loop loop;
    bool quit_posted;

    _Alignas(128) struct mailbox mailbox;
    struct mailbox_message stop;
    struct mailbox_message quit;
    struct mailbox_message model_changed;
    atomic_bool model_changed_posted;
    atomic_bool crowded;       /* another stream has the same CPU */
    atomic_bool has_neighbour; /* a worker in another process needs the CPU */
    atomic_bool giving_up;     /* draining has taken too long */
    atomic_bool drained;
    atomic_int cpu; /* where the worker runs now */

    /* The worker's own. */
    _Alignas(128) struct lease lease;
    _Atomic int64_t running_since;       /* any thread can read these two; 0 between requests */
    _Atomic(const void *) running_model; /* its container */
    struct channel_list hot[PRIORITY_LEVELS]; /* looked at on every pass, in turn order */
    unsigned hot_levels;                      /* a bit for each list that is not empty */
    struct channel_list cold;                 /* looked at in rotation */
    size_t cold_count;
    size_t sharing_clients; /* hot channels whose client is on this CPU */
    struct channel *next_cold;
    struct channel_list members;
    struct channel_list unparked;
    struct channel_list ticking;   /* with a rhythm, in the order of their windows */
    struct channel_list idle_work; /* that may have work for idle time */
    struct channel_list pending;   /* with runs on a device */
    struct channel *awaiting_bell; /* answered since bells were last rung */
    struct channel *last_served;
    struct rereading rereading;
    int64_t bell_wait_ns; /* how long the first of those has waited, by estimate */
    int64_t now;          /* worker/clock.h */
    int64_t unclocked_ns; /* run since then, by estimate */
    int64_t next_aging;
    int64_t last_warm_up;
    int64_t linger_end;
    int64_t wake_ns;        /* how late a timed sleep can end */
    int64_t wall_time_mark; /* the two clocks when the worker last knew why it had not run */
    int64_t cpu_time_mark;
    struct contention contention;
    struct realtime_budget realtime;
    bool wants_to_linger;
    bool is_parked;  /* as far as some unparked channel's ring says */
    bool is_blocked; /* the last pass found work that it could not start */
    bool stopping;
    bool quitting;

    /* worker/helpers.h */
    uint64_t reviewed_jobs;
    struct team team;
};

/* Fails if the host refuses the CPU or the priority. */
int stream_start(const struct stream_config *config, struct stream **stream, struct error *error);

/* Between these the channel is the worker's, and has a hold. Retire it after detaching. */
void stream_attach(struct stream *stream, struct channel *channel, struct io_loop *from);
void stream_detach(struct stream *stream, struct channel *channel, struct io_loop *from);

/* The worker stops serving the channel, sets `entry.is_released` and asks for a review. Then either
 * detach the channel from the same stream, or hand it to another. */
void stream_release(struct stream *stream, struct channel *channel, struct io_loop *from);
void stream_take_over(struct stream *stream, struct channel *channel, struct io_loop *from);

/* Says that a model has changed, so that an idle worker can get ready for it. */
void stream_model_changed(struct stream *stream, struct io_loop *from);

/* Once only, after refusing new submissions. The worker runs what is in the rings and sets
 * `drained`; it lives on, to answer stragglers with -ESHUTDOWN. */
void stream_stop(struct stream *stream, struct io_loop *from);

/* Ends the thread once its channels are detached, and frees the stream. False if the worker is
 * still in a run at the deadline; call again later. */
bool stream_destroy(struct stream *stream, struct io_loop *from, int64_t deadline);
