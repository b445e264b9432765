/* Strided copies of bytes. Source and destination never overlap. */
#pragma once

#include "engine/kernels/isa.h"

#include <stddef.h>

#define BYTE_BLOCK 8

/* `count` items, that many bytes apart on each side. */
struct move_axis {
    size_t count;
    ptrdiff_t to, from;
};

/* Copies `bytes` at each point of two axes, the inner one first. Counts are not 0. */
typedef void move_kernel(char *to, const char *from, size_t bytes, const struct move_axis axes[2]);

struct move_kernels {
    move_kernel *copy;

    /* For aligned elements, where `bytes`, axes[0].to and axes[1].from are all 4. */
    move_kernel *transpose;

    /* The same where those are 1, and both counts are at least BYTE_BLOCK. */
    move_kernel *transpose_bytes;

    /* For aligned elements, where `bytes` and axes[0].to are 4, and axes[0].from is 0. */
    move_kernel *repeat;
};

ISA_DECLARE(struct move_kernels, move_kernels);
