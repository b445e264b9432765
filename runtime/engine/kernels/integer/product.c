/* The tiles multiply the levels as they are stored, and the zero points are taken off afterwards:
 * sum((a - za)(b - zb)) = sum(a b) - za sum(b) - zb sum(a - za). */
#include "engine/kernels/integer/block.h"
#include "engine/kernels/wide/loop.h"

#define TILE_VECTORS (VEC_REGISTERS / 8)
#define TILE_SUMS (4 * TILE_VECTORS)

/* A narrow tile is taller, to have sums enough to hide their latency. */
#define TILE_ROWS(vectors) (2 * (vectors) <= TILE_VECTORS ? 8 : 4)

/* `rows` by `vectors` registers, both constants, from a row of the block. */
struct integer_tile {
    int rows, vectors;
    size_t row, column;
};

VEC_INLINE words even_or_odd_bytes(words x, bool odd)
{
    return (words)(odd ? (half_words)x >> 8 : (half_words)x & UINT8_MAX);
}

VEC_INLINE words even_or_odd_signed_bytes(words x, bool odd)
{
    return (words)((signed_half_words)(odd ? (half_words)x : (half_words)x << 8) >> 8);
}

/* For dot products a staged row is its bytes. Otherwise it is its even bytes and, half a row on,
 * its odd ones, each in 16 bits. */
VEC_INLINE words stage_vector(uint32_t *to, size_t pitch, words levels, bool dots)
{
    words even = even_or_odd_bytes(levels, false), odd = even_or_odd_bytes(levels, true);
    words first = dots ? levels ^ QUAD_FLIP * EACH_BYTE : even, pairs = even + odd;
    memcpy(to, &first, sizeof first);
    if (!dots)
        memcpy(to + pitch / 2, &odd, sizeof odd);
    return (pairs & UINT16_MAX) + (pairs >> 16);
}

VEC_INLINE void stage_row(const struct integer_product *product, struct row_block *block,
                          size_t row, bool dots)
{
    size_t depth = product->depth, pitch = block->pitch / sizeof(uint32_t), k = 0;
    const uint8_t *a = product->a + (block->first + row) * depth;
    uint32_t *to = (uint32_t *)product->scratch + row * pitch;
    uint32_t flip = product->a_zeros.flip * EACH_BYTE;
    words sums = {0};
    for (; k + sizeof sums <= depth; k += sizeof sums, to += VEC_WIDTH)
        sums += stage_vector(to, pitch, load_words(a + k) ^ flip, dots);
    if (k < depth) {
        words rest = splat_word(flip);
        memcpy(&rest, a + k, depth - k);
        sums += stage_vector(to, pitch, rest ^ flip, dots);
    }
    uint32_t sum = 0;
    UNROLLED
    for (int lane = 0; lane < VEC_WIDTH; lane++)
        sum += sums[lane];
    note_staged_row(product, block, row, sum, dots * QUAD_FLIP);
}

VEC_INLINE void multiply_tile(const struct integer_product *product, const struct row_block *block,
                              struct integer_tile tile, struct strip_lookahead *ahead, bool dots,
                              words *strip)
{
    words sums[TILE_SUMS];
    const uint8_t *b[2 * TILE_VECTORS];
    UNROLLED
    for (int i = 0; i < tile.rows * tile.vectors; i++)
        sums[i] = (words){0};
    UNROLLED
    for (int v = 0; v < tile.vectors; v++) {
        /* A tile that is wider than a vector starts a panel, or lies within one. */
        size_t at = (size_t)v * VEC_WIDTH;
        b[v] = column_at(product, tile.column) + INTEGER_LINE_BYTES +
               (column_at(product, at) - product->b);
    }

    const int halves = dots ? 1 : 2;
    size_t pitch = block->pitch, quads = integer_quads(product->depth);
    const uint8_t *a = block->rows + tile.row * pitch;
    for (size_t quad = 0; quad < quads; quad++) {
        if (tile.rows > 1)
            look_ahead(ahead);
        UNROLLED
        for (int half = 0; half < halves; half++) {
            words weights[2 * TILE_VECTORS];
            /* Loading B again for its odd bytes leaves the registers to the sums. */
            if (half && tile.rows > 1)
                __asm__ volatile("" ::: "memory");
            UNROLLED
            for (int v = 0; v < tile.vectors; v++) {
                words levels = load_words(b[v] + quad * INTEGER_LINE_BYTES);
                weights[v] = dots ? levels : even_or_odd_signed_bytes(levels, half);
            }
            UNROLLED
            for (int i = 0; i < tile.rows * tile.vectors; i++) {
                uint32_t x;
                memcpy(&x, a + i / tile.vectors * pitch + half * (pitch / 2) + quad * sizeof x,
                       sizeof x);
                sums[i] = dots ? add_quads(sums[i], weights[i % tile.vectors], x)
                               : add_pairs(sums[i], weights[i % tile.vectors], x);
            }
        }
    }
    UNROLLED
    for (int i = 0; i < tile.rows * tile.vectors; i++)
        strip[tile.row * tile.vectors + i] = sums[i];
}

/* Goes down the rows while the strip of B stays in the cache. */
VEC_INLINE size_t multiply_strip(const struct integer_product *product,
                                 const struct row_block *block, size_t column, int vectors,
                                 bool dots)
{
    const int tallest = TILE_ROWS(vectors);
    size_t width = (size_t)vectors * VEC_WIDTH, row = 0;
    words strip[INTEGER_BLOCK_ROWS * TILE_VECTORS];
    struct strip_lookahead ahead = {
        (uintptr_t)column_at(product, column) + integer_packed_bytes(product->depth, width),
        (width * INTEGER_QUAD * tallest + block->count - 1) / block->count};
    for (; row + tallest <= block->count; row += tallest)
        multiply_tile(product, block, (struct integer_tile){tallest, vectors, row, column}, &ahead,
                      dots, strip);
    for (; row < block->count; row++)
        multiply_tile(product, block, (struct integer_tile){1, vectors, row, column}, NULL, dots,
                      strip);
    ISA_NAME(finish_integer_strip)(product, block, column, (size_t)vectors, strip);
    return width;
}

VEC_INLINE void multiply_block(const struct integer_product *product, const struct row_block *block,
                               bool dots)
{
    const size_t width = (size_t)TILE_VECTORS * VEC_WIDTH;
    size_t column = 0, loadable = (product->columns + VEC_WIDTH - 1) / VEC_WIDTH * VEC_WIDTH;
    /* One row needs a wider tile to hide the latency of its sums. */
    for (; block->count == 1 && column + 2 * width <= loadable; column += 2 * width) {
        words strip[2 * TILE_VECTORS];
        multiply_tile(product, block, (struct integer_tile){1, 2 * TILE_VECTORS, 0, column}, NULL,
                      dots, strip);
        ISA_NAME(finish_integer_strip)(product, block, column, (size_t)2 * TILE_VECTORS, strip);
    }
    while (column + width <= loadable)
        column += multiply_strip(product, block, column, TILE_VECTORS, dots);
    if (TILE_VECTORS > 2 && column + (size_t)2 * VEC_WIDTH <= loadable)
        column += multiply_strip(product, block, column, 2, dots);
    while (column < loadable)
        column += multiply_strip(product, block, column, 1, dots);
}

/* Whether the dot products can take A's rows as they are, and nothing needs their sums. */
VEC_INLINE bool needs_no_staging(const struct integer_product *product)
{
    if (product->a_zeros.flip != QUAD_FLIP ||
        (product->depth % INTEGER_QUAD && !product->a_has_slack))
        return false;
    const struct zero_points *zeros = &product->b_zeros;
    uint8_t bits = 0, usual = zeros->flip ^ BYTE_SIGN;
    size_t count = zeros->stride ? product->columns : 1;
    VECTORIZED_INTO(|, bits)
    for (size_t i = 0; i < count; i++)
        bits |= zeros->levels[i] ^ usual;
    return bits == 0;
}

VEC_INLINE void multiply(const struct integer_product *product, bool dots)
{
    bool is_in_place = dots && needs_no_staging(product);
    size_t depth = product->depth;
    struct row_block block;
    size_t lines = (depth + INTEGER_LINE_BYTES - 1) / INTEGER_LINE_BYTES;
    block.pitch = is_in_place ? depth : 2 * lines * INTEGER_LINE_BYTES;
    for (block.first = 0; block.first < product->rows; block.first += block.count) {
        block.count = integer_scratch_rows(product->rows - block.first);
        block.rows = is_in_place ? product->a + block.first * depth : product->scratch;
#if defined(__AVX2__)
        if (!dots && ISA_NAME(multiply_in_runs)(product, &block))
            continue;
#endif
        for (size_t row = 0; row < block.count; row++) {
            if (is_in_place)
                note_staged_row(product, &block, row, 0, QUAD_FLIP);
            else
                stage_row(product, &block, row, dots);
        }
        multiply_block(product, &block, dots);
    }
}

static void multiply_pairs(const struct integer_product *product)
{
    multiply(product, false);
}

static void multiply_dots(const struct integer_product *product)
{
    multiply(product, true);
}

const struct integer_products ISA_NAME(integer_products) = {
    .has_dot_products = has_dot_products,
    .multiply_pairs = multiply_pairs,
    .multiply_dots = multiply_dots,
    .multiply_depthwise = ISA_NAME(multiply_depthwise),
};
