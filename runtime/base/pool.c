#include "base/pool.h"

#include "base/fpmode.h"

#define STACK_BYTES ((size_t)4 << 20)

/* With the lock. NULL tells the thread to exit. */
static struct job *next_job(struct pool *pool, bool is_fixed)
{
    while (STAILQ_EMPTY(&pool->queue)) {
        if (!is_fixed || pool->stopping)
            return NULL;
        pool->idle_threads++;
        pthread_mutex_unlock(&pool->lock);
        while (sem_wait(&pool->wakes) < 0)
            continue;
        pthread_mutex_lock(&pool->lock);
    }
    struct job *job = STAILQ_FIRST(&pool->queue);
    STAILQ_REMOVE_HEAD(&pool->queue, link);
    return job;
}

static void *work(void *argument)
{
    struct pool_thread *self = argument;
    struct pool *pool = self->pool;
    pthread_setname_np(pthread_self(), "ringside-io");
    /* A batch thread does not preempt on waking, which spares a client that shares its CPU. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    fp_mode_flush_denormals();

    pthread_mutex_lock(&pool->lock);
    for (struct job *job; (job = next_job(pool, self - pool->threads < POOL_FIXED_THREADS));) {
        cpu_set_t cpus = pool->cpus;
        pthread_mutex_unlock(&pool->lock);
        sched_setaffinity(0, sizeof cpus, &cpus);
        job->status = job->run(job);
        if (job->status < 0)
            atomic_fetch_add(&pool->failed_jobs, 1);
        pthread_mutex_lock(&pool->lock);
        mailbox_post(pool->completions, &job->completion, &pool->courier);
    }
    self->state = THREAD_EXITED;
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* With the lock. */
static int add_thread(struct pool *pool)
{
    struct pool_thread *slot = pool->threads;
    while (slot->state != THREAD_NONE)
        if (++slot == pool->threads + POOL_MOST_THREADS)
            return -EAGAIN;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    slot->pool = pool;
    int status = -pthread_create(&slot->thread, &attributes, work, slot);
    pthread_attr_destroy(&attributes);
    if (status == 0)
        slot->state = THREAD_RUNNING;
    return status;
}

/* With the lock, which an exited thread no longer needs. */
static void join_exited(struct pool *pool)
{
    for (size_t i = 0; i < POOL_MOST_THREADS; i++) {
        if (pool->threads[i].state == THREAD_EXITED) {
            pthread_join(pool->threads[i].thread, NULL);
            pool->threads[i].state = THREAD_NONE;
        }
    }
}

int pool_start(struct pool *pool, struct mailbox *completions, const cpu_set_t *cpus,
               struct error *error)
{
    *pool = (struct pool){completions, .lock = PTHREAD_MUTEX_INITIALIZER, .cpus = *cpus};
    STAILQ_INIT(&pool->queue);
    sem_init(&pool->wakes, 0, 0);
    io_open(&pool->courier, IO_VISITOR);
    int status = 0;
    pthread_mutex_lock(&pool->lock);
    for (int i = 0; i < POOL_FIXED_THREADS && status == 0; i++)
        status = add_thread(pool);
    pthread_mutex_unlock(&pool->lock);
    if (status == 0)
        return 0;
    pool_stop(pool);
    return fail_system(error, status, "cannot start the I/O pool's threads");
}

void pool_set_cpus(struct pool *pool, const cpu_set_t *cpus)
{
    pthread_mutex_lock(&pool->lock);
    pool->cpus = *cpus;
    pthread_mutex_unlock(&pool->lock);
}

void pool_submit(struct pool *pool, struct job *job)
{
    pthread_mutex_lock(&pool->lock);
    STAILQ_INSERT_TAIL(&pool->queue, job, link);
    join_exited(pool);
    if (pool->idle_threads > 0) {
        pool->idle_threads--;
        sem_post(&pool->wakes);
    } else {
        add_thread(pool); /* without one, the job waits its turn */
    }
    pthread_mutex_unlock(&pool->lock);
}

void pool_stop(struct pool *pool)
{
    bool started[POOL_MOST_THREADS];
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    for (; pool->idle_threads > 0; pool->idle_threads--)
        sem_post(&pool->wakes);
    for (size_t i = 0; i < POOL_MOST_THREADS; i++)
        started[i] = pool->threads[i].state != THREAD_NONE;
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < POOL_MOST_THREADS; i++)
        if (started[i])
            pthread_join(pool->threads[i].thread, NULL);
    io_close(&pool->courier);
    sem_destroy(&pool->wakes);
}
