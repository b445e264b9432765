/* A library that counts each thread's calls to the allocator. The test links it, and preloads it
 * into the runtime, which keeps its counts in the ledger file. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define ALLOCATION_LEDGER "allocations.ledger"
#define LEDGER_THREADS 256

struct allocation_ledger {
    atomic_int thread_count;
    struct {
        atomic_int thread;
        atomic_llong calls;
    } threads[LEDGER_THREADS];
};

int64_t own_allocations(void);
