/* Sets of arena bytes, and the search for a gap that several of them leave. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct range {
    size_t begin;
    size_t end;
};

/* Ascending ranges that do not touch. Zeroed, it is empty. */
struct range_set {
    struct range *ranges;
    uint32_t count;
    uint32_t capacity;
};

/* False if memory runs out. */
bool range_set_add(struct range_set *set, struct range added);
void range_set_free(struct range_set *set);

/* The start of the smallest gap of at least `bytes` that all the sets leave (the lowest on a tie),
 * else their highest end. Each range looked at costs one of `*effort`; when none is left, the gaps
 * further up are passed over. The sets, copies that are not empty, are used up. */
size_t find_best_gap(struct range_set *sets, size_t count, size_t bytes, size_t *effort);
