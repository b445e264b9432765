#include "engine/kernels/pointwise/move.h"

#include "engine/kernels/vector.h"

#include <sys/param.h>

/* From here on the C library's copy is worth its call. */
#define LONG_RUN 2048

#define CACHE_LINE 64
#define ITEMS_AT_ONCE 4

VEC_INLINE void copy_piece(char *to, const char *from, size_t piece)
{
    if (VEC_WIDTH == 1 || piece < sizeof(vec)) {
        memcpy(to, from, piece);
        return;
    }
    UNROLLED
    for (size_t i = 0; i < piece; i += sizeof(vec))
        vec_store((float *)(to + i), vec_load((const float *)(from + i)));
}

/* Stores that straddle two cache lines cost double, so all but the first and the last are aligned.
 */
VEC_INLINE void copy_lines(char *to, const char *from, size_t bytes)
{
    size_t last = bytes - CACHE_LINE;
    copy_piece(to, from, CACHE_LINE);
    for (size_t i = CACHE_LINE - (uintptr_t)to % CACHE_LINE; i < last; i += CACHE_LINE)
        copy_piece(to + i, from + i, CACHE_LINE);
    copy_piece(to + last, from + last, CACHE_LINE);
}

/* Moves of a constant size, `piece`, cover the run, and can overlap. */
VEC_INLINE void copy_run(char *to, const char *from, size_t bytes, size_t piece)
{
    if (piece == LONG_RUN) {
        memcpy(to, from, bytes);
    } else if (piece == CACHE_LINE) {
        copy_lines(to, from, bytes);
    } else {
        copy_piece(to, from, piece);
        copy_piece(to + bytes - piece, from + bytes - piece, piece);
    }
}

VEC_INLINE void copy_runs(char *to, const char *from, size_t bytes, size_t piece,
                          const struct move_axis axes[2])
{
    struct move_axis inner = axes[0], outer = axes[1];
    for (ptrdiff_t i = 0; i < (ptrdiff_t)outer.count; i++)
        for (ptrdiff_t j = 0; j < (ptrdiff_t)inner.count; j++)
            copy_run(to + i * outer.to + j * inner.to, from + i * outer.from + j * inner.from,
                     bytes, piece);
}

/* For runs of one move each, the loop itself is most of the work. */
VEC_INLINE void copy_items(char *to, const char *from, size_t bytes, struct move_axis inner,
                           struct move_axis outer)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)outer.count; i++) {
        char *target = to + i * outer.to;
        const char *source = from + i * outer.from;
        ptrdiff_t j = 0;
        for (; j + ITEMS_AT_ONCE <= (ptrdiff_t)inner.count; j += ITEMS_AT_ONCE) {
            UNROLLED
            for (ptrdiff_t k = 0; k < ITEMS_AT_ONCE; k++)
                memcpy(target + (j + k) * inner.to, source + (j + k) * inner.from, bytes);
        }
        for (; j < (ptrdiff_t)inner.count; j++)
            memcpy(target + j * inner.to, source + j * inner.from, bytes);
    }
}

/* Every other word of more than VEC_WIDTH. The last vector overlaps the one before it, and is read
 * a word early, since nothing need follow its last. */
VEC_INLINE void copy_alternate(float *to, const float *from, size_t count)
{
    size_t last = count - VEC_WIDTH;
    for (size_t i = 0; i < last; i += VEC_WIDTH)
        vec_store(to + i,
                  vec_even_lanes(vec_load(from + 2 * i), vec_load(from + 2 * i + VEC_WIDTH)));
    const float *end = from + 2 * last - 1;
    vec_store(to + last, vec_odd_lanes(vec_load(end), vec_load(end + VEC_WIDTH)));
}

__attribute__((noinline)) static void copy_words(char *to, const char *from,
                                                 const struct move_axis axes[2])
{
    struct move_axis inner = axes[0], outer = axes[1];
    if (VEC_WIDTH == 1 || inner.to != 4 || inner.from != 8 || inner.count <= VEC_WIDTH)
        return copy_items(to, from, 4, inner, outer);
    for (ptrdiff_t i = 0; i < (ptrdiff_t)outer.count; i++)
        copy_alternate((float *)(to + i * outer.to), (const float *)(from + i * outer.from),
                       inner.count);
}

__attribute__((noinline)) static void copy_short_runs(char *to, const char *from, size_t bytes,
                                                      const struct move_axis axes[2])
{
    if (bytes > 8)
        copy_runs(to, from, bytes, 8, axes);
    else if (bytes == 8)
        copy_items(to, from, 8, axes[0], axes[1]);
    else if (bytes >= 4)
        copy_runs(to, from, bytes, 4, axes);
    else if (bytes >= 2)
        copy_runs(to, from, bytes, 2, axes);
    else if (bytes == 1)
        copy_items(to, from, 1, axes[0], axes[1]);
}

static void copy(char *to, const char *from, size_t bytes, const struct move_axis axes[2])
{
    if (bytes >= LONG_RUN)
        copy_runs(to, from, bytes, LONG_RUN, axes);
    else if (bytes > CACHE_LINE)
        copy_runs(to, from, bytes, CACHE_LINE, axes);
    else if (bytes >= 32)
        copy_runs(to, from, bytes, 32, axes);
    else if (bytes >= 16)
        copy_runs(to, from, bytes, 16, axes);
    else if (bytes == 4)
        copy_words(to, from, axes);
    else
        copy_short_runs(to, from, bytes, axes);
}

VEC_INLINE void transpose_block(char *to, ptrdiff_t to_stride, const char *from,
                                ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t columns)
{
    vec block[VEC_WIDTH];
    UNROLLED
    for (ptrdiff_t i = 0; i < VEC_WIDTH; i++) {
        const float *row = (const float *)(from + (i < rows ? i : 0) * from_stride);
        block[i] = columns == VEC_WIDTH ? vec_load(row) : vec_load_first(row, columns);
    }
    vec_transpose(block);
    UNROLLED
    for (ptrdiff_t i = 0; i < VEC_WIDTH; i++) {
        if (i < columns && rows == VEC_WIDTH)
            vec_store((float *)(to + i * to_stride), block[i]);
        else if (i < columns)
            vec_store_first((float *)(to + i * to_stride), block[i], rows);
    }
}

/* How much of a side goes in blocks. A block that is far from full costs more than its elements. */
static ptrdiff_t blocked_length(size_t length)
{
    size_t rest = length % VEC_WIDTH;
    return (ptrdiff_t)(rest * 3 >= VEC_WIDTH * 2 ? length : length - rest);
}

static void transpose(char *to, const char *from, size_t bytes, const struct move_axis axes[2])
{
    struct move_axis down = axes[0], across = axes[1];
    ptrdiff_t rows = blocked_length(down.count), columns = blocked_length(across.count);
    for (ptrdiff_t column = 0; rows && column < columns; column += VEC_WIDTH) {
        for (ptrdiff_t row = 0; row < rows; row += VEC_WIDTH) {
            char *target = to + column * across.to + row * bytes;
            const char *source = from + row * down.from + column * bytes;
            if (row + VEC_WIDTH <= rows && column + VEC_WIDTH <= columns)
                transpose_block(target, across.to, source, down.from, VEC_WIDTH, VEC_WIDTH);
            else
                transpose_block(target, across.to, source, down.from, vec_lanes(rows - row),
                                vec_lanes(columns - column));
        }
    }

    struct move_axis last_rows[] = {across, {down.count - rows, down.to, down.from}};
    if (last_rows[1].count)
        copy_words(to + rows * down.to, from + rows * down.from, last_rows);
    struct move_axis last_columns[] = {{rows, down.to, down.from},
                                       {across.count - columns, across.to, across.from}};
    if (rows && last_columns[1].count)
        copy_words(to + columns * across.to, from + columns * across.from, last_columns);
}

/* Eight words of eight bytes, by exchanging ever smaller squares across the diagonal. */
VEC_INLINE void transpose_byte_block(char *to, ptrdiff_t to_stride, const char *from,
                                     ptrdiff_t from_stride)
{
    uint64_t rows[BYTE_BLOCK], low = UINT32_MAX;
    UNROLLED
    for (int i = 0; i < BYTE_BLOCK; i++)
        memcpy(&rows[i], from + i * from_stride, BYTE_BLOCK);
    UNROLLED
    for (int side = BYTE_BLOCK / 2; side > 0; side /= 2, low ^= low << 8 * side) {
        UNROLLED
        for (int i = 0; i < BYTE_BLOCK; i++) {
            uint64_t change = i & side ? 0 : (rows[i] >> 8 * side ^ rows[i | side]) & low;
            rows[i] ^= change << 8 * side;
            rows[i | side] ^= change;
        }
    }
    UNROLLED
    for (int i = 0; i < BYTE_BLOCK; i++)
        memcpy(to + i * to_stride, &rows[i], BYTE_BLOCK);
}

/* The last block of each side overlaps the one before it. */
static void transpose_bytes(char *to, const char *from, size_t bytes,
                            const struct move_axis axes[2])
{
    struct move_axis down = axes[0], across = axes[1];
    (void)bytes;
    for (size_t i = 0; i < across.count; i += BYTE_BLOCK) {
        for (size_t j = 0; j < down.count; j += BYTE_BLOCK) {
            ptrdiff_t column = (ptrdiff_t)MIN(i, across.count - BYTE_BLOCK);
            ptrdiff_t row = (ptrdiff_t)MIN(j, down.count - BYTE_BLOCK);
            transpose_byte_block(to + column * across.to + row, across.to,
                                 from + row * down.from + column, down.from);
        }
    }
}

static void repeat(char *to, const char *from, size_t bytes, const struct move_axis axes[2])
{
    (void)bytes;
    size_t tail = axes[0].count % VEC_WIDTH, whole = axes[0].count - tail;
    struct move_axis outer = axes[1];
    for (ptrdiff_t i = 0; i < (ptrdiff_t)outer.count; i++) {
        float element, *row = (float *)(to + i * outer.to);
        memcpy(&element, from + i * outer.from, sizeof element);
        vec copies = vec_splat(element);
        for (size_t j = 0; j < whole; j += VEC_WIDTH)
            vec_store(row + j, copies);
        if (tail)
            vec_store_first(row + whole, copies, tail);
    }
}

const struct move_kernels ISA_NAME(move_kernels) = {
    .copy = copy,
    .transpose = transpose,
    .transpose_bytes = transpose_bytes,
    .repeat = repeat,
};
