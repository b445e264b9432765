/* Loops that do one thing as fast as the CPU can. Each returns a value that keeps it alive. */
#pragma once

#include "engine/kernels/isa.h"

#include <stddef.h>

#define LIMIT_BLOCK_BYTES 512

struct limit_loops {
    /* Reads `bytes`, a multiple of LIMIT_BLOCK_BYTES, `passes` times: forwards through 1, 2 or 4
     * `parts` at once. */
    float (*read)(const float *memory, size_t bytes, size_t passes, int parts);

    /* Fused multiply-adds on registers, until it has done at least `flops`. */
    float (*multiply)(float factor, size_t flops);
};

ISA_DECLARE(struct limit_loops, limit_loops);
