/* The two plain ways to hand bytes to another core and back: polling, and sleeping. */
#include "contender.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

/* Two lines apart, because hardware prefetches lines in pairs. */
static struct {
    alignas(128) _Atomic uint64_t sequence;
    char bytes[ECHO_BYTES];
} ping, pong;

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t asked, answered;
    bool is_pending;
    char question[ECHO_BYTES], answer[ECHO_BYTES];
} mailbox = {
    .mutex = PTHREAD_MUTEX_INITIALIZER,
    .asked = PTHREAD_COND_INITIALIZER,
    .answered = PTHREAD_COND_INITIALIZER,
};

int echo_start(const struct job *job, void *(*echo)(void *), struct error *error)
{
    if (job->inputs.info[0].bytes != ECHO_BYTES || job->outputs.info[0].bytes != ECHO_BYTES)
        return fail(error, -EINVAL, "an echo needs %d bytes each way", ECHO_BYTES);
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(job_number(job, "other-cpu", 0), &cpus);
    pthread_t thread;
    int status = -pthread_create(&thread, NULL, echo, NULL);
    if (status == 0)
        status = -pthread_setaffinity_np(thread, sizeof cpus, &cpus);
    return status < 0 ? fail_system(error, status, "cannot start the echo thread") : 0;
}

/* Neither side pauses between looks: this is the floor. */
static void *echo_by_polling(void *unused)
{
    for (uint64_t sequence = 1; sequence; sequence++) {
        while (atomic_load_explicit(&ping.sequence, memory_order_acquire) != sequence)
            continue;
        memcpy(pong.bytes, ping.bytes, ECHO_BYTES);
        atomic_store_explicit(&pong.sequence, sequence, memory_order_release);
    }
    return unused;
}

static int open_ping_pong(struct job *job, struct error *error)
{
    return echo_start(job, echo_by_polling, error);
}

static int call_ping_pong(struct job *job, size_t index, struct error *error)
{
    (void)error;
    static uint64_t sequence;
    memcpy(ping.bytes, tensor_value(&job->inputs, 0, index), ECHO_BYTES);
    atomic_store_explicit(&ping.sequence, ++sequence, memory_order_release);
    while (atomic_load_explicit(&pong.sequence, memory_order_acquire) != sequence)
        continue;
    memcpy(job->outputs.values[0], pong.bytes, ECHO_BYTES);
    return 0;
}

/* Both sides signal after unlocking, so that the woken one never blocks on the mutex. */
static void *echo_by_sleeping(void *unused)
{
    while (pthread_mutex_lock(&mailbox.mutex) == 0) {
        while (!mailbox.is_pending)
            pthread_cond_wait(&mailbox.asked, &mailbox.mutex);
        memcpy(mailbox.answer, mailbox.question, ECHO_BYTES);
        mailbox.is_pending = false;
        pthread_mutex_unlock(&mailbox.mutex);
        pthread_cond_signal(&mailbox.answered);
    }
    return unused;
}

static int open_condition(struct job *job, struct error *error)
{
    return echo_start(job, echo_by_sleeping, error);
}

static int call_condition(struct job *job, size_t index, struct error *error)
{
    (void)error;
    pthread_mutex_lock(&mailbox.mutex);
    memcpy(mailbox.question, tensor_value(&job->inputs, 0, index), ECHO_BYTES);
    mailbox.is_pending = true;
    pthread_mutex_unlock(&mailbox.mutex);
    pthread_cond_signal(&mailbox.asked);

    pthread_mutex_lock(&mailbox.mutex);
    while (mailbox.is_pending)
        pthread_cond_wait(&mailbox.answered, &mailbox.mutex);
    memcpy(job->outputs.values[0], mailbox.answer, ECHO_BYTES);
    pthread_mutex_unlock(&mailbox.mutex);
    return 0;
}

const struct contender ping_pong_contender = {"ping-pong", open_ping_pong, call_ping_pong, NULL};
const struct contender condition_contender = {"condition", open_condition, call_condition, NULL};
