/* Changes to an input that keep enough of its structure to get past the first checks. */
#pragma once

#include "base/checked.h"
#include "base/source.h"

struct mutation {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

typedef void mutator(struct mutation *mutation);

void random_seed(uint64_t seed);
size_t random_below(size_t limit); /* 0 if the limit is */
bool one_in(size_t count);
#define RANDOM_OF(array) ((array)[random_below(COUNT_OF(array))])

/* Near `old`, small, or at the edge of a type. */
int64_t random_integer(int64_t old);

/* Replaces `length` bytes at `at`, unless the result would not fit. `with` can lie in the data. */
void replace_bytes(struct mutation *mutation, size_t at, size_t length, const void *with,
                   size_t size);

/* Mutates `length` bytes at `at` on their own, and gives their new length. */
size_t mutate_part(struct mutation *mutation, size_t at, size_t length, mutator *mutate);

/* Knows nothing of formats. The driver supplies it. */
mutator mutate_bytes;

/* text.c: changes a number, a word or a line. `words` has a | between them. */
void mutate_text(struct mutation *mutation, const char *words);
void cross_lines(struct mutation *mutation, struct bytes other);

/* zip.c: mostly changes one entry, and packs the archive again with valid checksums. */
void mutate_zip(struct mutation *mutation, mutator *mutate_entry);

/* onnx.c */
mutator mutate_onnx;
void cross_onnx(struct mutation *mutation, struct bytes other);
