/* Exact products on vpmaddubsw, for x86 processors without VNNI. That instruction adds two products
 * of bytes in 16 bits, and saturates. So each level of A is split into three:
 *
 *   the base of its block   which finishing takes off, like a zero point
 *   a height above that     which is bounded so that the instruction cannot saturate
 *   an excess               for the few levels that lie outside those bounds, which are listed */
#include "engine/kernels/integer/block.h"

#include <sys/param.h>

#if defined(__AVX2__)

enum height_bound {
    BOUND_EACH,  /* at most 127. The products of a whole run of quads then add up in 16 bits */
    BOUND_PAIRS, /* at most 256 for the two of a pair, which suits any weights */
    BOUND_NONE,  /* for light weights */
};

#define MAX_HEIGHT 127
#define MAX_PAIR_HEIGHT 256

/* How far below the mean a base lies. Pairs seldom are both high, so they leave more room below. */
#define EACH_BASE_DEPTH 63
#define PAIR_BASE_DEPTH 76

/* With fewer, staging costs more than the products gain. */
#define MIN_COLUMNS 16
#define MIN_DEPTH 16

#define CHUNK_BYTES sizeof(__m256i)
#define CHUNK_QUADS (CHUNK_BYTES / INTEGER_QUAD)
#define LINE_CHUNKS 2
#define TILE_ROWS 4

struct excess {
    uint32_t quad;
    uint32_t selector; /* 1 in the level's byte of the quad */
    int16_t amounts[2];
};

/* A chunk with excesses. They are listed afterwards, since a branch for each would be a surprise.
 */
struct moved_chunk {
    uint32_t quad, row;
    uint32_t bytes; /* a bit for each level that has one */
};

/* Its three arrays are the scratch. */
struct staged_rows {
    uint32_t *heights;
    size_t pitch; /* in words */
    enum height_bound bound;
    struct moved_chunk *moved;
    struct excess *excesses;
    size_t ends[INTEGER_BLOCK_ROWS + 1]; /* row r has the excesses from ends[r] to ends[r + 1] */

    /* Outside these quads, a tile's heights are all 0, as at the padded edges of an image. */
    struct quad_span {
        size_t first, end;
    } spans[INTEGER_BLOCK_ROWS / TILE_ROWS];
};

VEC_INLINE __m256i load_chunk(const void *from)
{
    return _mm256_loadu_si256(from);
}

VEC_INLINE __m256i broadcast_word(const void *from)
{
    int32_t word;
    memcpy(&word, from, sizeof word);
    return _mm256_set1_epi32(word);
}

VEC_INLINE __m256i add_bytes(__m256i sums, __m256i bytes)
{
    return _mm256_add_epi64(sums, _mm256_sad_epu8(bytes, _mm256_setzero_si256()));
}

/* Of what add_bytes() gave. */
VEC_INLINE uint64_t total_of(__m256i sums)
{
    __m128i half = _mm_add_epi64(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    return (uint64_t)_mm_cvtsi128_si64(_mm_add_epi64(half, _mm_unpackhi_epi64(half, half)));
}

VEC_INLINE __m256i heights_of(__m256i levels, __m256i bases, enum height_bound bound)
{
    if (bound == BOUND_NONE)
        return levels;
    __m256i heights = _mm256_subs_epu8(levels, bases);
    __m256i limits = _mm256_set1_epi8(MAX_HEIGHT);
    if (bound == BOUND_PAIRS) {
        __m256i pairs = _mm256_maddubs_epi16(heights, _mm256_set1_epi8(1));
        __m256i fit = _mm256_cmpgt_epi16(_mm256_set1_epi16(MAX_PAIR_HEIGHT + 1), pairs);
        limits = _mm256_or_si256(limits, fit);
    }
    return _mm256_min_epu8(heights, limits);
}

struct staging {
    __m256i bases, sums;
    struct moved_chunk *end;
};

VEC_INLINE void stage_chunk(struct staging *staging, uint32_t *heights, size_t row, size_t quad,
                            __m256i levels, enum height_bound bound)
{
    __m256i chunk = heights_of(levels, staging->bases, bound);
    _mm256_storeu_si256((void *)(heights + quad), chunk);
    staging->sums = add_bytes(staging->sums, levels);
    if (bound == BOUND_NONE)
        return;
    __m256i kept = _mm256_add_epi8(chunk, staging->bases);
    uint32_t moved = ~(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(levels, kept));
    *staging->end = (struct moved_chunk){(uint32_t)quad, (uint32_t)row, moved};
    staging->end += moved != 0;
}

/* False if there are more than `allowed`. */
static bool list_excesses(const struct integer_product *product, const struct row_block *block,
                          struct staged_rows *staged, uint8_t base, const struct moved_chunk *end,
                          size_t allowed)
{
    const uint8_t *levels = product->a + block->first * product->depth;
    size_t count = 0;
    memset(staged->ends, 0, (block->count + 1) * sizeof *staged->ends);
    for (const struct moved_chunk *chunk = staged->moved; chunk < end; chunk++) {
        const uint8_t *a = levels + chunk->row * product->depth;
        const uint8_t *heights = (const uint8_t *)(staged->heights + chunk->row * staged->pitch);
        for (uint32_t moved = chunk->bytes; moved; moved &= moved - 1) {
            if (count == allowed)
                return false;
            size_t k = (size_t)chunk->quad * INTEGER_QUAD + (size_t)__builtin_ctz(moved);
            int16_t amount = (int16_t)((a[k] ^ product->a_zeros.flip) - base - heights[k]);
            staged->excesses[count++] = (struct excess){
                (uint32_t)(k / INTEGER_QUAD), 1u << 8 * (k % INTEGER_QUAD), {amount, amount}};
        }
        staged->ends[chunk->row + 1] = count;
    }
    for (size_t row = 0; row < block->count; row++)
        staged->ends[row + 1] = MAX(staged->ends[row], staged->ends[row + 1]);
    return true;
}

/* The last bytes of a row, which are fewer than a chunk, and then `fill`. */
VEC_INLINE __m256i load_rest(const uint8_t *rest, size_t count, const uint8_t *end, __m256i fill)
{
    if ((size_t)(end - rest) < CHUNK_BYTES) {
        uint8_t bytes[CHUNK_BYTES];
        _mm256_storeu_si256((void *)bytes, fill);
        memcpy(bytes, rest, count);
        return load_chunk(bytes);
    }
    __m256i places = _mm256_setr_epi64x(0x0706050403020100, 0x0f0e0d0c0b0a0908, 0x1716151413121110,
                                        0x1f1e1d1c1b1a1918);
    return _mm256_blendv_epi8(fill, load_chunk(rest),
                              _mm256_cmpgt_epi8(_mm256_set1_epi8((char)count), places));
}

/* For a whole block: as many as cost less than the next way of multiplying would. Each is listed
 * once, which takes as long as adding it to 6 panels. The scratch holds one for 3 quads. */
static size_t allowed_excesses(const struct integer_product *product, size_t rows,
                               enum height_bound bound)
{
    const size_t listing_panels = 6, quads_per_excess = bound == BOUND_EACH ? 8 : 3;
    size_t panels = integer_panels(product->columns);
    return rows * integer_quads(product->depth) * panels /
           (quads_per_excess * (panels + listing_panels));
}

/* False if there are too many excesses. The first rows can borrow from the others, but only so much
 * that giving up is cheap. */
VEC_INLINE bool stage_rows(const struct integer_product *product, struct row_block *block,
                           struct staged_rows *staged, uint8_t base, enum height_bound bound)
{
    const size_t borrowed_rows = 6, rows = block->count, depth = product->depth;
    size_t rest = depth % CHUNK_BYTES, whole = depth - rest;
    size_t allowed = allowed_excesses(product, rows, bound), for_each = allowed / rows + 1;
    const uint8_t *a = product->a + block->first * depth, *end = product->a + product->rows * depth;
    __m256i flip = _mm256_set1_epi8((char)product->a_zeros.flip);
    struct staging staging = {.bases = _mm256_set1_epi8((char)base), .end = staged->moved};
    __m256i fill = _mm256_xor_si256(staging.bases, flip);
    uint32_t filled = rest ? base * (uint32_t)(CHUNK_BYTES - rest) : 0;
    staged->bound = bound;
    for (size_t row = 0; row < rows; row++, a += depth) {
        uint32_t *heights = staged->heights + row * staged->pitch;
        staging.sums = _mm256_setzero_si256();
        for (size_t k = 0; k < whole; k += CHUNK_BYTES)
            stage_chunk(&staging, heights, row, k / INTEGER_QUAD,
                        _mm256_xor_si256(load_chunk(a + k), flip), bound);
        if (rest)
            stage_chunk(&staging, heights, row, whole / INTEGER_QUAD,
                        _mm256_xor_si256(load_rest(a + whole, rest, end, fill), flip), bound);
        if ((size_t)(staging.end - staged->moved) > (row + borrowed_rows) * for_each)
            return false;
        note_staged_row(product, block, row, (uint32_t)total_of(staging.sums) - filled, base);
    }
    return list_excesses(product, block, staged, base, staging.end, allowed);
}

/* Of the middle row, which stands for all. */
static uint8_t mean_level(const struct integer_product *product, const struct row_block *block)
{
    size_t depth = product->depth, k = 0;
    const uint8_t *a = product->a + (block->first + block->count / 2) * depth;
    __m256i flip = _mm256_set1_epi8((char)product->a_zeros.flip), sums = _mm256_setzero_si256();
    for (; k + CHUNK_BYTES <= depth; k += CHUNK_BYTES)
        sums = add_bytes(sums, _mm256_xor_si256(load_chunk(a + k), flip));
    uint64_t sum = total_of(sums);
    for (; k < depth; k++)
        sum += a[k] ^ product->a_zeros.flip;
    return depth ? (uint8_t)(sum / depth) : 0;
}

/* It need not be higher than to have the highest level within every bound. */
static uint8_t base_below(uint8_t mean, int distance)
{
    const int highest = UINT8_MAX - MAX_HEIGHT, base = mean - distance;
    return (uint8_t)(base < 0 ? 0 : base < highest ? base : highest);
}

static const struct integer_runs *runs_of(const struct integer_product *product, size_t column)
{
    return (const void *)(column_at(product, column + INTEGER_PANEL) - INTEGER_LINE_BYTES);
}

/* With the bound that makes the fastest product. */
static bool stage_block(const struct integer_product *product, struct row_block *block,
                        struct staged_rows *staged)
{
    /* An odd number of chunks spreads the rows over the cache's sets. */
    staged->pitch = ((product->depth + CHUNK_BYTES - 1) / CHUNK_BYTES | 1) * CHUNK_QUADS;
    staged->heights = product->scratch;
    staged->moved = (struct moved_chunk *)(staged->heights + block->count * staged->pitch);
    staged->excesses =
        (struct excess *)(staged->moved + block->count * staged->pitch / CHUNK_QUADS);
    const struct integer_runs *runs = runs_of(product, 0);
    uint8_t mean = mean_level(product, block);
    if (runs->are_common &&
        stage_rows(product, block, staged, base_below(mean, EACH_BASE_DEPTH), BOUND_EACH))
        return true;
    if (runs->are_light)
        return stage_rows(product, block, staged, 0, BOUND_NONE);
    return stage_rows(product, block, staged, base_below(mean, PAIR_BASE_DEPTH), BOUND_PAIRS);
}

VEC_INLINE bool is_flat(const struct staged_rows *staged, size_t tile, size_t chunk)
{
    const uint32_t *heights =
        staged->heights + tile * TILE_ROWS * staged->pitch + chunk * CHUNK_QUADS;
    __m256i any = _mm256_setzero_si256();
    UNROLLED
    for (size_t row = 0; row < TILE_ROWS; row++)
        any = _mm256_or_si256(any, load_chunk(heights + row * staged->pitch));
    return _mm256_testz_si256(any, any);
}

static void find_spans(struct staged_rows *staged, size_t rows, size_t quads)
{
    for (size_t tile = 0; tile < rows / TILE_ROWS; tile++) {
        size_t first = 0, end = (quads + CHUNK_QUADS - 1) / CHUNK_QUADS;
        while (first + 1 < end && is_flat(staged, tile, first))
            first++;
        while (first + 1 < end && is_flat(staged, tile, end - 1))
            end--;
        end *= CHUNK_QUADS;
        staged->spans[tile] = (struct quad_span){first * CHUNK_QUADS, end < quads ? end : quads};
    }
}

struct panel_pass {
    const struct staged_rows *staged;
    const uint8_t *lines;
    size_t quads;
    struct strip_lookahead ahead;
    __m256i *sums;
};

/* Left free to reorder the additions, the compiler runs out of registers. And AMD's processors
 * spread products and additions over their pipes better if each come in twos. */
#define KEEP_ORDER(left, right) __asm__ volatile("" : "+x"(left), "+x"(right))

VEC_INLINE __m256i widen_pairs(__m256i pairs)
{
    return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

/* Adds a run of quads to the 32-bit `sums`. A row's products are added to them as they end. */
VEC_INLINE void add_run(__m256i *sums, int rows, const uint32_t *a, size_t pitch,
                        const uint8_t *line, int length)
{
    __m256i run[TILE_ROWS][LINE_CHUNKS] = {0};
    UNROLLED
    for (int quad = 0; quad < length; quad++, line += INTEGER_LINE_BYTES) {
        __m256i weights[LINE_CHUNKS] = {load_chunk(line), load_chunk(line + CHUNK_BYTES)};
        UNROLLED
        for (int row = 0; row < rows; row++) {
            __m256i x = broadcast_word(a + row * pitch + quad), *sum = sums + row * LINE_CHUNKS;
            __m256i left = _mm256_maddubs_epi16(x, weights[0]);
            __m256i right = _mm256_maddubs_epi16(x, weights[1]);
            KEEP_ORDER(left, right);
            if (quad > 0) {
                left = _mm256_add_epi16(run[row][0], left);
                right = _mm256_add_epi16(run[row][1], right);
                KEEP_ORDER(left, right);
            }
            run[row][0] = left;
            run[row][1] = right;
            if (quad < length - 1)
                continue;
            left = widen_pairs(left);
            right = widen_pairs(right);
            KEEP_ORDER(left, right);
            left = _mm256_add_epi32(sum[0], left);
            right = _mm256_add_epi32(sum[1], right);
            KEEP_ORDER(left, right);
            sum[0] = left;
            sum[1] = right;
        }
    }
}

/* Beside runs, only the sums of one row fit in registers. */
VEC_INLINE void multiply_tile(struct panel_pass *pass, size_t row, int rows, int length)
{
    struct quad_span span =
        rows > 1 ? pass->staged->spans[row / TILE_ROWS] : (struct quad_span){0, pass->quads};
    size_t pitch = pass->staged->pitch, quads = span.end, quad = span.first;
    const uint32_t *a = pass->staged->heights + row * pitch;
    const uint8_t *lines = pass->lines;
    struct strip_lookahead ahead = pass->ahead;
    __m256i *stored = pass->sums + row * LINE_CHUNKS, own[TILE_ROWS * LINE_CHUNKS];
    __m256i *sums = length > 1 && rows > 1 ? stored : own;
    UNROLLED
    for (int i = 0; i < rows * LINE_CHUNKS; i++)
        sums[i] = _mm256_setzero_si256();
    for (; quad + INTEGER_LONG_RUN <= quads; quad += INTEGER_LONG_RUN) {
        if (rows > 1)
            look_ahead(&ahead);
        UNROLLED
        for (size_t i = 0; i < INTEGER_LONG_RUN; i += (size_t)length) {
            add_run(sums, rows, a + quad + i, pitch, lines + (quad + i) * INTEGER_LINE_BYTES,
                    length);
            if (sums == stored)
                __asm__ volatile("" ::: "memory");
        }
    }
    for (; quad < quads; quad++)
        add_run(sums, rows, a + quad, pitch, lines + quad * INTEGER_LINE_BYTES, 1);
    UNROLLED
    for (int i = 0; i < rows * LINE_CHUNKS; i++)
        stored[i] = sums[i];
    pass->ahead = ahead;
}

VEC_INLINE void multiply_tiles(struct panel_pass *pass, size_t rows, int length)
{
    size_t row = 0;
    for (; row + TILE_ROWS <= rows; row += TILE_ROWS)
        multiply_tile(pass, row, TILE_ROWS, length);
    for (; row < rows; row++)
        multiply_tile(pass, row, 1, length);
}

static void add_excesses(const struct panel_pass *pass, size_t rows)
{
    const struct staged_rows *staged = pass->staged;
    const struct excess *excess = staged->excesses;
    for (size_t row = 0; row < rows; row++) {
        __m256i *sums = pass->sums + row * LINE_CHUNKS, left = sums[0], right = sums[1];
        for (const struct excess *end = staged->excesses + staged->ends[row + 1]; excess < end;
             excess++) {
            const uint8_t *line = pass->lines + excess->quad * INTEGER_LINE_BYTES;
            __m256i selector = broadcast_word(&excess->selector);
            __m256i amounts = broadcast_word(excess->amounts);
            __m256i first = _mm256_maddubs_epi16(selector, load_chunk(line));
            __m256i second = _mm256_maddubs_epi16(selector, load_chunk(line + CHUNK_BYTES));
            left = _mm256_add_epi32(left, _mm256_madd_epi16(first, amounts));
            right = _mm256_add_epi32(right, _mm256_madd_epi16(second, amounts));
        }
        sums[0] = left;
        sums[1] = right;
    }
}

/* Apart from staging, so that the tiles have the registers. */
__attribute__((noinline)) static void multiply_panel(const struct integer_product *product,
                                                     const struct row_block *block,
                                                     const struct staged_rows *staged,
                                                     size_t column)
{
    union {
        __m256i chunks[INTEGER_BLOCK_ROWS * LINE_CHUNKS];
        words vectors[INTEGER_BLOCK_ROWS * PANEL_VECTORS];
    } sums;
    const uint8_t *panel = column_at(product, column);
    size_t tiles = block->count / TILE_ROWS;
    size_t step = INTEGER_LONG_RUN * INTEGER_LINE_BYTES / (tiles > 4 ? tiles : 4) + 1;
    struct panel_pass pass = {
        .staged = staged,
        .lines = panel + INTEGER_LINE_BYTES,
        .quads = integer_quads(product->depth),
        .ahead = {(uintptr_t)panel + integer_panel_bytes(product->depth), step},
        .sums = sums.chunks,
    };
    uint8_t length = staged->bound == BOUND_EACH ? runs_of(product, column)->length : 1;
    if (length == INTEGER_LONG_RUN)
        multiply_tiles(&pass, block->count, INTEGER_LONG_RUN);
    else if (length == INTEGER_SHORT_RUN)
        multiply_tiles(&pass, block->count, INTEGER_SHORT_RUN);
    else
        multiply_tiles(&pass, block->count, 1);
    if (staged->ends[block->count])
        add_excesses(&pass, block->count);
    ISA_NAME(finish_integer_strip)(product, block, column, PANEL_VECTORS, sums.vectors);
}

bool ISA_NAME(multiply_in_runs)(const struct integer_product *product, struct row_block *block)
{
    struct staged_rows staged;
    if (product->columns < MIN_COLUMNS || product->depth < MIN_DEPTH ||
        product->depth > UINT32_MAX || !stage_block(product, block, &staged))
        return false;
    find_spans(&staged, block->count, integer_quads(product->depth));
    for (size_t column = 0; column < product->columns; column += INTEGER_PANEL)
        multiply_panel(product, block, &staged, column);
    return true;
}

#endif
