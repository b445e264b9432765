/* The I/O pool: threads for whatever can block or take long, so that the control loop never does.
 *
 * A job that finds no thread idle gets a temporary one, so a stalled job holds up no other. Past
 * the bound, jobs queue. */
#pragma once

#include "base/error.h"
#include "base/mailbox.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#define POOL_FIXED_THREADS 2
#define POOL_MOST_THREADS 16

struct job {
    int (*run)(struct job *job); /* on a pool thread, with denormals flushed */
    struct letter completion;    /* delivered to the pool's mailbox afterwards */
    int status;
    struct error error;
    STAILQ_ENTRY(job) link;
};

struct pool_thread {
    struct pool *pool;
    pthread_t thread;
    enum { THREAD_NONE, THREAD_RUNNING, THREAD_EXITED } state;
};

struct pool {
    struct mailbox *completions;
    atomic_ulong failed_jobs;
    sem_t wakes;

    pthread_mutex_t lock; /* for the rest */
    struct io_loop courier;
    cpu_set_t cpus;
    STAILQ_HEAD(, job) queue;
    size_t idle_threads;
    bool stopping;
    struct pool_thread threads[POOL_MOST_THREADS];
};

int pool_start(struct pool *pool, struct mailbox *completions, const cpu_set_t *cpus,
               struct error *error);

/* Applies from each thread's next job. */
void pool_set_cpus(struct pool *pool, const cpu_set_t *cpus);

/* Cannot fail. */
void pool_submit(struct pool *pool, struct job *job);

/* Finishes the queued jobs and joins every thread. */
void pool_stop(struct pool *pool);
