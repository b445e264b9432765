/* The clock of the examples' control loops: the one that Ringside's deadlines use. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <time.h>

#define SECOND INT64_C(1000000000)
#define TICKS_A_SECOND 1000
#define TICK (SECOND / TICKS_A_SECOND)

static inline int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* Never negative, which ringside_wait() would take for no limit. */
static inline int64_t time_until(int64_t deadline)
{
    int64_t left = deadline - now();
    return left > 0 ? left : 0;
}

static inline void sleep_until(int64_t due)
{
    struct timespec time = {.tv_sec = due / SECOND, .tv_nsec = due % SECOND};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
        continue;
}
