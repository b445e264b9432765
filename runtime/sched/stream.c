/* Starting and ending a stream's thread, and the messages that it gets. */
#include "sched/stream.h"

#include "base/fpmode.h"
#include "base/threads/thread.h"
#include "sched/placement/placement.h"
#include "sched/tap.h"
#include "sched/worker/run_queue.h"
#include "sched/worker/worker.h"
#include "shm/bell.h"
#include "shm/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define STACK_BYTES ((size_t)2 << 20)
#define FAULTED_STACK_BYTES ((size_t)128 << 10)
#define THREAD_NAME_BYTES 16

__attribute__((noinline)) static void fault_in_stack(void)
{
    char stack[FAULTED_STACK_BYTES];
    explicit_bzero(stack, sizeof stack);
}

static int set_up(struct stream *stream, struct error *error)
{
    char name[THREAD_NAME_BYTES];
    snprintf(name, sizeof name, "rs-%.12s", stream->config.name);
    pthread_setname_np(pthread_self(), name);
    stream->now = clock_now();
    int status = placement_start(stream, error);
    if (status < 0)
        return status;
    if (stream->config.fifo)
        realtime_budget_init(&stream->realtime, stream->config.host->realtime_share, stream->now,
                             clock_thread_cpu());
    prctl(PR_SET_TIMERSLACK, 1);
    fp_mode_flush_denormals();
    fault_in_stack();
    status = io_open(&stream->loop, IO_RESIDENT);
    return status < 0 ? fail_system(error, status, "cannot set up its waits") : 0;
}

static void *run_thread(void *argument)
{
    struct stream *stream = argument;
    thread_set_role(THREAD_WORKER);
    int status = stream->start_status = set_up(stream, stream->start_error);
    sem_post(&stream->started);
    if (status == 0)
        worker_run(stream);
    return NULL;
}

static void on_stop(struct mailbox_message *message)
{
    struct stream *stream = container_of(message, struct stream, stop);
    stream->stopping = true;
    struct channel *channel;
    TAILQ_FOREACH (channel, &stream->members, entry.member)
        channel->entry.drain_allowance = channel->ring.layout.slot_count;
}

static void on_quit(struct mailbox_message *message)
{
    container_of(message, struct stream, quit)->quitting = true;
}

static void on_model_changed(struct mailbox_message *message)
{
    struct stream *stream = container_of(message, struct stream, model_changed);
    atomic_store(&stream->model_changed_posted, false);
    run_queue_add_all_idle_work(stream);
}

static int start_thread(struct stream *stream, struct error *error)
{
    int status = thread_start(&stream->thread, STACK_BYTES, run_thread, stream);
    if (status < 0)
        return fail_system(error, status, "cannot start its thread");
    while (sem_wait(&stream->started) < 0)
        continue;
    if (stream->start_status < 0)
        pthread_join(stream->thread, NULL);
    return stream->start_status;
}

int stream_start(const struct stream_config *config, struct stream **stream_out,
                 struct error *error)
{
    struct stream *stream = aligned_alloc(_Alignof(struct stream), sizeof *stream);
    if (!stream)
        return fail_memory(error);
    *stream = (struct stream){.config = *config,
                              .start_error = error,
                              .cpu = config->cpu,
                              .mailbox.loop = &stream->loop,
                              .stop.deliver = on_stop,
                              .quit.deliver = on_quit,
                              .model_changed.deliver = on_model_changed,
                              .lease.pin = config->pin};
    run_queue_init(stream);
    sem_init(&stream->started, 0, 0);
    int status = start_thread(stream, error);
    if (status < 0)
        free(stream);
    else
        *stream_out = stream;
    return status;
}

static void on_attach(struct mailbox_message *message)
{
    struct channel *channel = container_of(message, struct channel, entry.attach);
    struct stream *stream = channel->entry.stream;
    assert(io_is_own(&stream->loop));
    channel->entry.drain_allowance = stream->stopping ? channel->ring.layout.slot_count : 0;
    tap_attach(channel, stream->config.tapes);
    run_queue_add(stream, channel);
    placement_tell_client(stream, channel);
}

static void on_release(struct mailbox_message *message)
{
    struct channel *channel = container_of(message, struct channel, entry.release);
    struct stream *stream = channel->entry.stream;
    worker_finish_pending(stream, channel);
    worker_remove_channel(stream, channel);
    lease_end(&stream->lease);
    atomic_store(&channel->entry.is_released, true); /* from here on it is another's */
    doorbell_ring(stream->config.host->review);
}

static void on_detach(struct mailbox_message *message)
{
    struct channel *channel = container_of(message, struct channel, entry.detach);
    tap_close(channel);
    worker_close_channel(channel->entry.stream, channel);
}

void stream_take_over(struct stream *stream, struct channel *channel, struct io_loop *from)
{
    channel->entry.stream = stream;
    channel->entry.attach.deliver = on_attach;
    atomic_store(&channel->entry.is_released, false);
    atomic_store(&stream->drained, false);
    mailbox_post(&stream->mailbox, &channel->entry.attach, from);
}

void stream_attach(struct stream *stream, struct channel *channel, struct io_loop *from)
{
    hold_add(&channel->reclaimable);
    channel->entry.told_cpu = ANY_CPU;
    channel->entry.is_blocked = false;
    channel->entry.tick.rhythm.stated_period = channel->period_ns;
    stream_take_over(stream, channel, from);
}

void stream_release(struct stream *stream, struct channel *channel, struct io_loop *from)
{
    channel->entry.release.deliver = on_release;
    mailbox_post(&stream->mailbox, &channel->entry.release, from);
}

void stream_detach(struct stream *stream, struct channel *channel, struct io_loop *from)
{
    channel->entry.detach.deliver = on_detach;
    mailbox_post(&stream->mailbox, &channel->entry.detach, from);
}

void stream_model_changed(struct stream *stream, struct io_loop *from)
{
    if (!atomic_exchange(&stream->model_changed_posted, true))
        mailbox_post(&stream->mailbox, &stream->model_changed, from);
}

void stream_stop(struct stream *stream, struct io_loop *from)
{
    mailbox_post(&stream->mailbox, &stream->stop, from);
}

bool stream_destroy(struct stream *stream, struct io_loop *from, int64_t deadline)
{
    if (!stream->quit_posted)
        mailbox_post(&stream->mailbox, &stream->quit, from);
    stream->quit_posted = true;
    while (pthread_tryjoin_np(stream->thread, NULL) != 0) {
        if (clock_now() > deadline)
            return false;
        clock_sleep(200 * MICROSECOND);
    }
    io_close(&stream->loop);
    free(stream);
    return true;
}
