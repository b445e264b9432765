/* A POSIX segment cannot be sealed, so its client can truncate it and the runtime's next touch is a
 * SIGBUS. The guard maps zero pages over such a ring, marks it and rings `alarm`, an eventfd. Any
 * other SIGBUS goes to whoever handled it before. */
#pragma once

#include "base/error.h"
#include "shm/segment.h"

struct guarded_ring;

/* Locked memory can leave no room for the zero pages, and then holes must not be trapped. */
void guard_install(int alarm, bool traps_holes);
void guard_uninstall(void);

/* A hole that is punched in the ring from now on counts as truncation. Where the host denies
 * userfaultfd, the hole is filled again by a page fault on whoever touches it. */
void guard_trap_holes(const struct segment *ring);

/* These are for any thread. Forget a ring before unmapping it; NULL is allowed. */
int guard_watch(const struct segment *ring, struct guarded_ring **guarded, struct error *error);
void guard_forget(struct guarded_ring *guarded);
bool guard_was_tripped(const struct guarded_ring *guarded);
