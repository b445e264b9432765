/* Size arithmetic that reports overflow. Each returns false, and an unusable result, if it does. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Of constants, arenas and planned tensors: a cache line, and an AVX-512 register. */
#define TENSOR_ALIGNMENT 64

static inline bool checked_add(size_t a, size_t b, size_t *sum)
{
    return !__builtin_add_overflow(a, b, sum);
}

static inline bool checked_multiply(size_t a, size_t b, size_t *product)
{
    return !__builtin_mul_overflow(a, b, product);
}

/* `alignment` is a power of two. */
static inline bool checked_align(size_t size, size_t alignment, size_t *aligned)
{
    bool fits = checked_add(size, alignment - 1, aligned);
    *aligned &= ~(alignment - 1);
    return fits;
}

/* Whether [offset, offset + size) lies inside `total` bytes. */
static inline bool range_fits(size_t offset, size_t size, size_t total)
{
    return offset <= total && size <= total - offset;
}
