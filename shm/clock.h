/* Monotonic time, and the pause inside a polling loop. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX

static inline int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* How far this process's time namespace sets the clock ahead of the host's; 0 if that is unknown.
 */
int64_t clock_namespace_offset(void);

/* The CPU time of the calling thread. It takes a system call. */
static inline int64_t clock_thread_cpu(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec;
}

/* A negative timeout never ends. */
static inline int64_t clock_after(int64_t now, int64_t timeout)
{
    return timeout < 0 || timeout > NEVER - now ? NEVER : now + timeout;
}

/* The time left until `deadline`, or zero. */
static inline struct timespec clock_until(int64_t deadline)
{
    int64_t now = clock_now();
    int64_t left = deadline > now ? deadline - now : 0;
    return (struct timespec){.tv_sec = left / SECOND, .tv_nsec = left % SECOND};
}

/* A signal can end it early. */
static inline void clock_sleep(int64_t duration)
{
    nanosleep(&(struct timespec){duration / SECOND, duration % SECOND}, NULL);
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* on most cores, yield takes no time at all */
#endif
}
