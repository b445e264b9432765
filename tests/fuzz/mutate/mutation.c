#include "mutate/mutation.h"

#include "target.h"

#include <stdlib.h>
#include <string.h>

static uint64_t state;

void random_seed(uint64_t seed)
{
    state = seed;
}

/* SplitMix64. */
size_t random_below(size_t limit)
{
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return limit ? (bits ^ bits >> 31) % limit : 0;
}

bool one_in(size_t count)
{
    return random_below(count) == 0;
}

int64_t random_integer(int64_t old)
{
    static const int edge_bits[] = {4, 5, 6, 7, 8, 15, 16, 24, 30, 31, 32, 40, 61, 62, 63, 63};
    uint64_t step = random_below(3) - 1;
    if (one_in(4))
        return (int64_t)((uint64_t)old + (one_in(2) ? 1 : -1));
    if (!one_in(4))
        return one_in(4) ? -(int64_t)random_below(6) : (int64_t)random_below(one_in(4) ? 40 : 6);
    uint64_t edge = ((uint64_t)1 << RANDOM_OF(edge_bits)) + step;
    return (int64_t)(one_in(4) ? -edge : edge);
}

void replace_bytes(struct mutation *mutation, size_t at, size_t length, const void *with,
                   size_t size)
{
    if (mutation->size - length + size > mutation->capacity)
        return;
    uint8_t *copy = malloc(size + 1);
    require(copy);
    if (size)
        memcpy(copy, with, size);
    uint8_t *place = mutation->data + at;
    memmove(place + size, place + length, mutation->size - at - length);
    memcpy(place, copy, size);
    mutation->size = mutation->size - length + size;
    free(copy);
}

size_t mutate_part(struct mutation *mutation, size_t at, size_t length, mutator *mutate)
{
    size_t capacity = mutation->capacity - mutation->size + length;
    struct mutation part = {malloc(capacity + 1), length, capacity};
    require(part.data);
    memcpy(part.data, mutation->data + at, length);
    mutate(&part);
    replace_bytes(mutation, at, length, part.data, part.size);
    free(part.data);
    return part.size;
}
