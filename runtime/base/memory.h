/* Large allocations that fail while there is time. Under a cgroup's limit, and on a host that
 * overcommits, the kernel grants any request and kills the process when it touches the pages. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* Fails with -ENOMEM, naming the limit, unless `bytes` more fit. They count as taken until
 * memory_settle(), which follows once they are touched or given up. Any thread; it allocates
 * nothing, and makes system calls only once in a few MiB. On a worker it makes none: it goes by
 * what the last survey found, less what was taken since. */
int memory_claim(size_t bytes, struct error *error);
void memory_settle(size_t bytes);

/* Reads the limits now, for the workers' sake. */
void memory_survey(void);

/* Both at once: for an estimate, or for a piece of memory that is soon touched. */
int memory_check(size_t bytes, struct error *error);

/* Claims, allocates and touches memory for free(): aligned to 64 bytes, in huge pages where it
 * fills them, and not zeroed. It can be interrupted. */
int memory_allocate(size_t bytes, void **memory, struct error *error);

/* As free(), and lets the workers count on those bytes again before the next survey. */
void memory_free(void *memory, size_t bytes);

/* For the message of a failure with -ENOMEM: adds RLIMIT_AS, if there is one. Claims ignore that
 * limit, since under it the allocation itself fails. */
void memory_name_cap(struct error *error);

struct memory_room {
    size_t left;
    size_t limit;
    const char *name; /* NULL if no limit is known */
};

/* Faults pages in for writing, a piece at a time, so that it can be interrupted. Fails with
 * -ECANCELED or -ENOMEM, and no message. */
int memory_fault_in(void *memory, size_t bytes);

/* The tightest of the host's memory and the cgroups' limits. `root` comes before the paths in /proc
 * and /sys. */
struct memory_room memory_room(const char *root);
