#include "limit_loops.h"

#include "engine/kernels/vector.h"

/* Enough independent chains for any CPU's units and their latency, and few enough for registers. */
#define READ_CHAINS 8
#define MULTIPLY_CHAINS (VEC_REGISTERS * 3 / 4)

VEC_INLINE float read_in_parts(const float *memory, size_t bytes, size_t passes, int parts)
{
    vec_int seen[READ_CHAINS] = {0};
    const size_t part = bytes / sizeof *memory / parts, vectors = READ_CHAINS / parts;
    while (passes-- > 0) {
        for (const float *from = memory; from < memory + part; from += vectors * VEC_WIDTH) {
            UNROLLED
            for (int i = 0; i < READ_CHAINS; i++)
                seen[i] ^=
                    vec_to_bits(vec_load(from + i / vectors * part + i % vectors * VEC_WIDTH));
        }
        __asm__ volatile("" ::: "memory"); /* or passes could be merged */
    }
    UNROLLED
    for (int i = 1; i < READ_CHAINS; i++)
        seen[0] ^= seen[i];
    return vec_sum(vec_from_int(seen[0]));
}

static float read_through(const float *memory, size_t bytes, size_t passes, int parts)
{
    return parts == 4   ? read_in_parts(memory, bytes, passes, 4)
           : parts == 2 ? read_in_parts(memory, bytes, passes, 2)
                        : read_in_parts(memory, bytes, passes, 1);
}

static float multiply(float factor, size_t flops)
{
    vec sums[MULTIPLY_CHAINS], x = vec_splat(factor), total = vec_zero();
    UNROLLED
    for (int i = 0; i < MULTIPLY_CHAINS; i++)
        sums[i] = vec_splat((float)i);
    for (size_t done = 0; done < flops; done += 2 * MULTIPLY_CHAINS * VEC_WIDTH) {
        UNROLLED
        for (int i = 0; i < MULTIPLY_CHAINS; i++)
            sums[i] = vec_fma(x, x, sums[i]);
    }
    UNROLLED
    for (int i = 0; i < MULTIPLY_CHAINS; i++)
        total += sums[i];
    return vec_sum(total);
}

const struct limit_loops ISA_NAME(limit_loops) = {read_through, multiply};
