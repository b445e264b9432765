/* What the parts of an integer product share. It takes a block of A's rows at a time: it stages
 * them in the scratch, sums them against one strip of B's columns after another, and finishes each
 * strip into C. */
#pragma once

#include "engine/kernels/integer/dots.h"

#define EACH_BYTE 0x01010101u

struct row_block {
    size_t first, count;
    const uint8_t *rows; /* as the tiles read them */
    size_t pitch;        /* in bytes */
    uint32_t zeros[INTEGER_BLOCK_ROWS], centered_sums[INTEGER_BLOCK_ROWS];
};

/* Where the tiles of a strip have got to in prefetching the next one, and their bytes a step. */
struct strip_lookahead {
    uintptr_t address;
    size_t step;
};

VEC_INLINE void look_ahead(struct strip_lookahead *ahead)
{
    __builtin_prefetch((const void *)ahead->address, 0, 2); /* NOLINT: it can lie past B */
    ahead->address += ahead->step;
}

VEC_INLINE uint32_t zero_at(const struct zero_points *zeros, size_t index)
{
    return zeros->levels[index * zeros->stride] ^ zeros->flip;
}

/* Of B, and signed as that is. */
VEC_INLINE words load_zeros(const struct zero_points *zeros, size_t column, size_t lanes)
{
    if (zeros->stride == 0)
        return splat_word(zero_at(zeros, 0) - BYTE_SIGN);
    uint8_t each[VEC_WIDTH] = {0};
    if (lanes == VEC_WIDTH)
        memcpy(each, zeros->levels + column, VEC_WIDTH);
    else
        memcpy(each, zeros->levels + column, lanes);
    return (widen_bytes(each) ^ zeros->flip) - BYTE_SIGN;
}

/* The row's unsigned levels add up to `sum`, and the tiles multiply them less `centre`. */
VEC_INLINE void note_staged_row(const struct integer_product *product, struct row_block *block,
                                size_t row, uint32_t sum, uint32_t centre)
{
    uint32_t zero = zero_at(&product->a_zeros, block->first + row);
    block->centered_sums[row] = sum - zero * (uint32_t)product->depth;
    block->zeros[row] = zero - centre;
}

/* The sum of a column. Its quads follow, a line apart. */
VEC_INLINE const uint8_t *column_at(const struct integer_product *product, size_t column)
{
    return product->b + column / INTEGER_PANEL * integer_panel_bytes(product->depth) +
           column % INTEGER_PANEL * INTEGER_QUAD;
}

/* `sums` has so many vectors for each row of the block, which are spoilt. */
void ISA_NAME(finish_integer_strip)(const struct integer_product *product,
                                    const struct row_block *block, size_t column, size_t vectors,
                                    words *sums);

void ISA_NAME(multiply_depthwise)(const struct integer_product *product);

/* The whole block, on x86 alone. False, with nothing written to C, if the rows do not suit it. */
bool ISA_NAME(multiply_in_runs)(const struct integer_product *product, struct row_block *block);
