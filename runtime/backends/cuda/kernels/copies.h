/* Kernels that copy several tensors at once, with `blocks_each` blocks for each of them. */
#pragma once

#include "backends/cuda/kernels/thread.h"

#define FLOAT_EXPONENT_BITS 0x7f800000u

ON_DEVICE uint32_t first_position(struct gpu_thread thread, uint32_t blocks_each)
{
    return thread.block % blocks_each * GPU_BLOCK_THREADS + thread.index;
}

/* Both ends of a parcel are aligned to 16 bytes. */
ON_DEVICE void transfer_kernel(const struct gpu_transfer *transfer, struct gpu_thread thread)
{
    struct gpu_parcel *posted = &transfer->parcels[thread.block / transfer->blocks_each];
    const void *from = posted->from;
    void *to = posted->to;
    uint32_t bytes = posted->bytes, must_be_finite = posted->must_be_finite;
    uint32_t first = first_position(thread, transfer->blocks_each);
    for (uint32_t i = first; i < bytes / 4; i += transfer->blocks_each * GPU_BLOCK_THREADS) {
        uint32_t word = ((const uint32_t *)from)[i];
        ((uint32_t *)to)[i] = word;
        if (must_be_finite && (word & FLOAT_EXPONENT_BITS) == FLOAT_EXPONENT_BITS)
            posted->is_not_finite = 1;
    }
    if (first < bytes % 4)
        ((char *)to)[bytes - 1 - first] = ((const char *)from)[bytes - 1 - first];
}

ON_DEVICE void join_kernel(const struct gpu_join *join, struct gpu_thread thread)
{
    struct gpu_join_part part = join->parts[thread.block / join->blocks_each];
    for (uint32_t i = first_position(thread, join->blocks_each); i < join->rows * part.bytes;
         i += join->blocks_each * GPU_BLOCK_THREADS) {
        char *place =
            join->whole + (i / part.bytes * join->row_bytes + part.offset + i % part.bytes);
        if (join->splits)
            part.data[i] = *place;
        else
            *place = part.data[i];
    }
}
