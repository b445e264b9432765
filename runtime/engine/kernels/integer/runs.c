/* Exact products on vpmaddubsw, for x86 processors without VNNI. That instruction adds two products
 * of bytes in 16 bits, and saturates. So each level of A is split into three:
 *
 *   the centre of its block    which finishing takes off, like a zero point
 *   a deviation from that      such that those of a pair add up to at most 128 either way, with
 *                              which the instruction cannot saturate
 *   an excess                  for the few levels that lie further out, which are listed
 *
 * Where all deviations are from -63 to 64, the products of a whole run of quads can be added up in
 * 16 bits. They wrap round, but a run starts at -128 times its deviations, which takes 128 off each
 * level of B. What it ends at is then at most 64 times INTEGER_RUN_WEIGHT, and so exact. */
#include "engine/kernels/integer/block.h"

#if defined(__AVX2__)

#define BELOW_CENTRE 63
#define ABOVE_CENTRE 64
#define PAIR_REACH 128

/* With fewer, staging costs more than the products gain. */
#define MIN_COLUMNS 32

#define CHUNK_BYTES sizeof(__m256i)
#define CHUNK_QUADS (CHUNK_BYTES / INTEGER_QUAD)
#define LINE_CHUNKS 2
#define TILE_ROWS 4

_Static_assert(CHUNK_QUADS == INTEGER_LONG_RUN, "run_starts() sums within one chunk");

struct excess {
    uint32_t quad;
    uint32_t selector; /* 1 in the level's byte of the quad */
    int16_t amounts[2];
};

/* Each row has its deviations, and with runs a second row of run_starts(). The excesses follow
 * the rows in the scratch. */
struct staged_rows {
    uint32_t *deviations, *starts;
    size_t pitch; /* in words */
    uint8_t centre;
    bool has_runs;
    struct excess *excesses;
    size_t ends[INTEGER_BLOCK_ROWS + 1]; /* row r has the excesses from ends[r] to ends[r + 1] */
    uint32_t shares[INTEGER_BLOCK_ROWS]; /* what its runs leave out */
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

/* Word first + length / 2 is what the run of that length from quad `first` starts at. */
VEC_INLINE __m256i run_starts(__m256i deviations)
{
    __m256i ones = _mm256_maddubs_epi16(_mm256_set1_epi8(INT8_MIN), deviations);
    __m256i twos = _mm256_add_epi16(ones, _mm256_shuffle_epi32(ones, _MM_SHUFFLE(2, 3, 0, 1)));
    __m256i fours = _mm256_add_epi16(twos, _mm256_shuffle_epi32(twos, _MM_SHUFFLE(1, 0, 3, 2)));
    __m256i eights = _mm256_add_epi16(fours, _mm256_permute2x128_si256(fours, fours, 1));
    return _mm256_sub_epi16(_mm256_setzero_si256(), _mm256_blend_epi32(fours, eights, 0x10));
}

VEC_INLINE __m256i clamp_bytes(__m256i levels, uint8_t centre, int below, int above)
{
    __m256i centres = _mm256_set1_epi8((char)centre);
    __m256i low = _mm256_subs_epu8(centres, _mm256_set1_epi8((char)below));
    __m256i high = _mm256_adds_epu8(centres, _mm256_set1_epi8((char)above));
    return _mm256_min_epu8(_mm256_max_epu8(levels, low), high);
}

/* The levels less their excesses. */
VEC_INLINE __m256i clamp_levels(__m256i levels, uint8_t centre, bool has_runs)
{
    __m256i near = clamp_bytes(levels, centre, BELOW_CENTRE, ABOVE_CENTRE);
    if (has_runs)
        return near;
    __m256i far = clamp_bytes(levels, centre, -INT8_MIN, INT8_MAX);
    __m256i pairs = _mm256_sub_epi16(_mm256_maddubs_epi16(far, _mm256_set1_epi8(1)),
                                     _mm256_set1_epi16((int16_t)(2 * centre)));
    __m256i too_far = _mm256_cmpgt_epi16(_mm256_abs_epi16(pairs), _mm256_set1_epi16(PAIR_REACH));
    return _mm256_blendv_epi8(far, near, too_far);
}

struct excess_list {
    struct excess *end;
    const struct excess *limit;
    bool has_overflowed;
};

VEC_INLINE void list_excesses(struct excess_list *list, size_t quad, __m256i levels,
                              __m256i clamped)
{
    uint32_t moved = ~(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(levels, clamped));
    if (__builtin_expect(!moved, 1))
        return;
    uint8_t above[CHUNK_BYTES], below[CHUNK_BYTES];
    _mm256_storeu_si256((void *)above, _mm256_subs_epu8(levels, clamped));
    _mm256_storeu_si256((void *)below, _mm256_subs_epu8(clamped, levels));
    for (; moved && list->end < list->limit; moved &= moved - 1) {
        unsigned i = (unsigned)__builtin_ctz(moved);
        int16_t amount = (int16_t)(above[i] - below[i]);
        *list->end++ = (struct excess){
            (uint32_t)(quad + i / INTEGER_QUAD), 1u << 8 * (i % INTEGER_QUAD), {amount, amount}};
    }
    list->has_overflowed |= moved != 0;
}

/* The last levels of a row, which are fewer than a chunk, and then `fill`. */
VEC_INLINE __m256i load_rest(const uint8_t *rest, size_t count, bool can_overread, uint8_t fill)
{
    __m256i chunk = _mm256_set1_epi8((char)fill);
    if (!can_overread) {
        memcpy(&chunk, rest, count);
        return chunk;
    }
    __m256i places = _mm256_setr_epi64x(0x0706050403020100, 0x0f0e0d0c0b0a0908, 0x1716151413121110,
                                        0x1f1e1d1c1b1a1918);
    return _mm256_blendv_epi8(chunk, load_chunk(rest),
                              _mm256_cmpgt_epi8(_mm256_set1_epi8((char)count), places));
}

/* False if the excesses so far pass `limit`. Only whole chunks are taken in runs. */
VEC_INLINE bool stage_row(const struct integer_product *product, struct row_block *block,
                          struct staged_rows *staged, size_t row, size_t limit, bool has_runs)
{
    size_t depth = product->depth, rest = depth % CHUNK_BYTES, whole = depth - rest;
    const uint8_t *a = product->a + (block->first + row) * depth, centre = staged->centre;
    uint32_t *deviations = staged->deviations + row * staged->pitch;
    uint32_t *starts = staged->starts + row * staged->pitch;
    struct excess *first = staged->excesses + staged->ends[row];
    struct excess_list list = {first, staged->excesses + limit, false};
    __m256i flip = _mm256_set1_epi8((char)product->a_zeros.flip);
    __m256i centres = _mm256_set1_epi8((char)centre), sums = _mm256_setzero_si256();
    size_t quad = 0;
    for (; quad < whole / INTEGER_QUAD; quad += CHUNK_QUADS) {
        __m256i levels = _mm256_xor_si256(load_chunk(a + quad * INTEGER_QUAD), flip);
        __m256i clamped = clamp_levels(levels, centre, has_runs);
        __m256i chunk = _mm256_sub_epi8(clamped, centres);
        _mm256_storeu_si256((void *)(deviations + quad), chunk);
        if (has_runs)
            _mm256_storeu_si256((void *)(starts + quad), run_starts(chunk));
        sums = add_bytes(sums, clamped);
        list_excesses(&list, quad, levels, clamped);
    }
    uint32_t sum = (uint32_t)total_of(sums);
    staged->shares[row] = BYTE_SIGN * (sum - centre * (uint32_t)whole);
    if (rest) {
        bool can_overread = (product->rows - block->first - row) * depth >= whole + CHUNK_BYTES;
        __m256i levels = _mm256_xor_si256(
            load_rest(a + whole, rest, can_overread, centre ^ product->a_zeros.flip), flip);
        __m256i clamped = clamp_levels(levels, centre, has_runs);
        _mm256_storeu_si256((void *)(deviations + quad), _mm256_sub_epi8(clamped, centres));
        sum += (uint32_t)(total_of(add_bytes(_mm256_setzero_si256(), clamped)) -
                          centre * (CHUNK_BYTES - rest));
        list_excesses(&list, quad, levels, clamped);
    }
    staged->ends[row + 1] = (size_t)(list.end - staged->excesses);
    for (; first < list.end; first++)
        sum += (uint32_t)first->amounts[0];
    note_staged_row(product, block, row, sum, centre);
    return !list.has_overflowed;
}

/* As many excesses are allowed as cost less than the next way of multiplying would. Each is listed
 * once, which takes as long as adding it to 6 panels. The scratch holds one for 3 quads. The first
 * rows can borrow from the others, but only so much that giving up is cheap. */
VEC_INLINE bool stage_rows(const struct integer_product *product, struct row_block *block,
                           struct staged_rows *staged, bool has_runs)
{
    const size_t borrowed_rows = 6, listing_panels = 6, quads_per_excess = has_runs ? 8 : 3;
    size_t panels = integer_panels(product->columns);
    size_t allowance = borrowed_rows * integer_quads(product->depth) * panels /
                       (quads_per_excess * (panels + listing_panels));
    staged->has_runs = has_runs;
    for (size_t row = 0; row < block->count; row++) {
        size_t rows = row + borrowed_rows < block->count ? row + borrowed_rows : block->count;
        if (!stage_row(product, block, staged, row, rows * allowance / borrowed_rows, has_runs))
            return false;
    }
    return true;
}

/* The mean of the middle row, as far as the deviations then stay within bytes. */
static uint8_t find_centre(const struct integer_product *product, const struct row_block *block)
{
    size_t depth = product->depth, k = 0;
    const uint8_t *a = product->a + (block->first + block->count / 2) * depth;
    __m256i flip = _mm256_set1_epi8((char)product->a_zeros.flip), sums = _mm256_setzero_si256();
    do {
        sums = add_bytes(sums, _mm256_xor_si256(load_chunk(a + k), flip));
        k += CHUNK_BYTES;
    } while (k + CHUNK_BYTES <= depth);
    uint64_t mean = total_of(sums) / k;
    return mean < BELOW_CENTRE               ? BELOW_CENTRE
           : mean > UINT8_MAX - ABOVE_CENTRE ? UINT8_MAX - ABOVE_CENTRE
                                             : (uint8_t)mean;
}

struct panel_pass {
    const struct staged_rows *staged;
    const uint8_t *lines;
    size_t chunked_quads, quads; /* those in whole chunks, and all */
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

/* Adds the products of one quad to `sums`, which have 16 bits within a run and else 32. */
VEC_INLINE void add_quad(__m256i *sums, int rows, const uint32_t *a, size_t pitch,
                         const uint8_t *line, bool in_run)
{
    __m256i weights[LINE_CHUNKS] = {load_chunk(line), load_chunk(line + CHUNK_BYTES)};
    UNROLLED
    for (int row = 0; row < rows; row++) {
        __m256i x = broadcast_word(a + row * pitch), *sum = sums + row * LINE_CHUNKS;
        __m256i left = _mm256_maddubs_epi16(weights[0], x);
        __m256i right = _mm256_maddubs_epi16(weights[1], x);
        KEEP_ORDER(left, right);
        if (in_run) {
            left = _mm256_add_epi16(sum[0], left);
            right = _mm256_add_epi16(sum[1], right);
        } else {
            left = widen_pairs(left);
            right = widen_pairs(right);
            KEEP_ORDER(left, right);
            left = _mm256_add_epi32(sum[0], left);
            right = _mm256_add_epi32(sum[1], right);
        }
        KEEP_ORDER(left, right);
        sum[0] = left;
        sum[1] = right;
    }
}

VEC_INLINE void add_run(__m256i *sums, int rows, const uint32_t *a, const uint32_t *starts,
                        size_t pitch, const uint8_t *lines, int length)
{
    __m256i run[TILE_ROWS * LINE_CHUNKS];
    UNROLLED
    for (int i = 0; i < rows * LINE_CHUNKS; i++)
        run[i] = broadcast_word(starts + i / LINE_CHUNKS * pitch + length / 2);
    UNROLLED
    for (int quad = 0; quad < length; quad++)
        add_quad(run, rows, a + quad, pitch, lines + quad * INTEGER_LINE_BYTES, true);
    UNROLLED
    for (int i = 0; i < rows * LINE_CHUNKS; i++)
        sums[i] = _mm256_add_epi32(sums[i], widen_pairs(run[i]));
}

/* Beside runs, only the sums of one row fit in registers. */
VEC_INLINE void multiply_tile(struct panel_pass *pass, size_t row, int rows, int length)
{
    const struct staged_rows *staged = pass->staged;
    size_t pitch = staged->pitch, quad = 0;
    const uint32_t *a = staged->deviations + row * pitch, *starts = staged->starts + row * pitch;
    const uint8_t *lines = pass->lines;
    struct strip_lookahead ahead = pass->ahead;
    __m256i *stored = pass->sums + row * LINE_CHUNKS, own[TILE_ROWS * LINE_CHUNKS];
    __m256i *sums = length > 1 && rows > 1 ? stored : own;
    UNROLLED
    for (int i = 0; i < rows * LINE_CHUNKS; i++)
        sums[i] = _mm256_set1_epi32(length > 1 ? (int)staged->shares[row + i / LINE_CHUNKS] : 0);

    size_t step = length > 1 ? (size_t)length : INTEGER_SHORT_RUN;
    for (size_t end = pass->chunked_quads; quad < end; quad += step) {
        for (size_t i = 0; rows > 1 && i < step; i += INTEGER_SHORT_RUN)
            look_ahead(&ahead);
        const uint8_t *line = lines + quad * INTEGER_LINE_BYTES;
        if (length > 1) {
            add_run(sums, rows, a + quad, starts + quad, pitch, line, length);
            if (sums == stored)
                __asm__ volatile("" ::: "memory");
            continue;
        }
        UNROLLED
        for (size_t i = 0; i < step; i++)
            add_quad(sums, rows, a + quad + i, pitch, line + i * INTEGER_LINE_BYTES, false);
    }
    UNROLLED
    for (int i = 0; i < rows * LINE_CHUNKS; i++)
        own[i] = sums[i];
    for (; quad < pass->quads; quad++)
        add_quad(own, rows, a + quad, pitch, lines + quad * INTEGER_LINE_BYTES, false);
    UNROLLED
    for (int i = 0; i < rows * LINE_CHUNKS; i++)
        stored[i] = own[i];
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
            __m256i first = _mm256_maddubs_epi16(load_chunk(line), selector);
            __m256i second = _mm256_maddubs_epi16(load_chunk(line + CHUNK_BYTES), selector);
            left = _mm256_add_epi32(left, _mm256_madd_epi16(first, amounts));
            right = _mm256_add_epi32(right, _mm256_madd_epi16(second, amounts));
        }
        sums[0] = left;
        sums[1] = right;
    }
}

static const struct integer_runs *runs_of(const struct integer_product *product, size_t column)
{
    return (const void *)(column_at(product, column + INTEGER_PANEL) - INTEGER_LINE_BYTES);
}

/* Apart from staging, so that the tiles have the registers. */
__attribute__((noinline)) static void multiply_panel(const struct integer_product *product,
                                                     const struct row_block *block,
                                                     const struct staged_rows *staged,
                                                     size_t column)
{
    union {
        __m256i chunks[INTEGER_BLOCK_ROWS * LINE_CHUNKS];
        words vectors[INTEGER_BLOCK_ROWS * INTEGER_PANEL / VEC_WIDTH];
    } sums;
    const uint8_t *panel = column_at(product, column);
    size_t tiles = block->count / TILE_ROWS;
    size_t step = INTEGER_SHORT_RUN * INTEGER_LINE_BYTES / (tiles > 4 ? tiles : 4) + 1;
    struct panel_pass pass = {
        .staged = staged,
        .lines = panel + INTEGER_LINE_BYTES,
        .chunked_quads = product->depth / CHUNK_BYTES * CHUNK_QUADS,
        .quads = integer_quads(product->depth),
        .ahead = {(uintptr_t)panel + integer_panel_bytes(product->depth), step},
        .sums = sums.chunks,
    };
    uint8_t length = staged->has_runs ? runs_of(product, column)->length : 1;
    if (length == INTEGER_LONG_RUN)
        multiply_tiles(&pass, block->count, INTEGER_LONG_RUN);
    else if (length == INTEGER_SHORT_RUN)
        multiply_tiles(&pass, block->count, INTEGER_SHORT_RUN);
    else
        multiply_tiles(&pass, block->count, 1);
    if (staged->ends[block->count])
        add_excesses(&pass, block->count);
    ISA_NAME(finish_integer_strip)(product, block, column, INTEGER_PANEL / VEC_WIDTH, sums.vectors);
}

bool ISA_NAME(multiply_in_runs)(const struct integer_product *product, struct row_block *block)
{
    if (product->columns < MIN_COLUMNS || product->depth < CHUNK_BYTES ||
        product->depth > UINT32_MAX)
        return false;
    struct staged_rows staged;
    /* An odd number of chunks spreads the rows over the cache's sets. */
    staged.pitch = ((product->depth + CHUNK_BYTES - 1) / CHUNK_BYTES | 1) * CHUNK_QUADS;
    staged.deviations = product->scratch;
    staged.starts = staged.deviations + block->count * staged.pitch;
    staged.excesses = (struct excess *)(staged.starts + block->count * staged.pitch);
    staged.centre = find_centre(product, block);
    staged.ends[0] = 0;
    if (!(runs_of(product, 0)->are_common && stage_rows(product, block, &staged, true)) &&
        !stage_rows(product, block, &staged, false))
        return false;
    for (size_t column = 0; column < product->columns; column += INTEGER_PANEL)
        multiply_panel(product, block, &staged, column);
    return true;
}

#endif
