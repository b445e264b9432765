/* The CPU's own limits. A call does "amount" of one kind of work: passes through "bytes" of memory,
 * or floating-point operations. */
#include "contender.h"
#include "limit_loops.h"

#include "base/pages.h"
#include "shm/clock.h"

#include <string.h>

#define HUGE_PAGE (2 << 20)

static size_t amount, bytes;
static int parts;
static void *memory;
static volatile float sink;

static int open_limit(struct job *job, struct error *error)
{
    amount = (size_t)job_number(job, "amount", 1);
    bytes = (size_t)job_number(job, "bytes", LIMIT_BLOCK_BYTES);
    if (bytes % LIMIT_BLOCK_BYTES)
        return fail(error, -EINVAL, "%zu bytes is no multiple of %d", bytes, LIMIT_BLOCK_BYTES);

    /* Small pages fall unevenly on the cache's sets, so this asks for whole huge ones. */
    int status = pages_allocate((bytes / HUGE_PAGE + 1) * HUGE_PAGE, ANY_NODE, &memory, error);
    if (status == 0)
        memset(memory, 0x3c, bytes);
    return status;
}

static int call_read(struct job *job, size_t index, struct error *error)
{
    (void)job, (void)index, (void)error;
    sink = ISA_TABLE(limit_loops)->read(memory, bytes, amount, parts);
    return 0;
}

/* The prefetchers' best pattern depends on the size, by up to a third. */
static int open_read(struct job *job, struct error *error)
{
    int status = open_limit(job, error), best = 1;
    int64_t shortest = INT64_MAX;
    for (int trial = 0; status == 0 && trial < 60; trial++) {
        parts = 1 << trial % 3;
        int64_t start = clock_now();
        status = call_read(job, 0, error);
        int64_t elapsed = clock_now() - start;
        if (elapsed < shortest)
            shortest = elapsed, best = parts;
    }
    parts = best;
    return status;
}

static int call_multiply(struct job *job, size_t index, struct error *error)
{
    (void)job, (void)index, (void)error;
    sink = ISA_TABLE(limit_loops)->multiply(*(const float *)memory, amount);
    return 0;
}

const struct contender read_contender = {"read", open_read, call_read, NULL};
const struct contender multiply_contender = {"multiply", open_limit, call_multiply, NULL};
